import torch
from torch import Tensor, nn

from dreamformer_plugins.gpt.config import BackboneConfig

ROTARY_BASE = 1000


class Positions(nn.Module):
    """A table with one row for each position: learned embeddings, or rotary angles."""

    table: Tensor

    def __init__(self, config: BackboneConfig, count: int) -> None:
        super().__init__()
        self.rotary = config.positions == "rotary"
        if self.rotary:
            pairs = config.width // config.heads // 2
            angles = torch.arange(count)[:, None] * ROTARY_BASE ** (-torch.arange(pairs) / pairs)
            self.register_buffer("table", torch.stack([angles.cos(), angles.sin()], 1), False)
        else:
            self.table = nn.Parameter(0.02 * torch.randn(count, config.width))

    def forward(self, tokens: Tensor, first: int) -> tuple[Tensor, Tensor | None]:
        """The fp32 residual stream (B, T, width) from position `first` on, and its rotations."""
        rows = self.table[first : first + tokens.shape[1]]
        return (tokens.float(), rows) if self.rotary else (tokens + rows, None)
