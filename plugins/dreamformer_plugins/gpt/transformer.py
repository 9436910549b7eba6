"""Pre-norm Transformer blocks. The caller attends, so that it can choose the cache."""

import torch
from einops import rearrange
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


class Block(nn.Module):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Sequential(nn.Linear(width, width), nn.Dropout(config.dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, config.expansion * width),
            nn.GELU(),
            nn.Linear(config.expansion * width, width),
            nn.Dropout(config.dropout),
        )

    def before_attention(self, x: Tensor, rotations: Tensor | None) -> Tensor:
        """(B, T, width) -> queries, keys and values (3, B, heads, T, head width)"""
        qkv: Tensor = rearrange(self.qkv(x), "b t (n h d) -> n b h t d", n=3, h=self.heads)
        if rotations is None:
            return qkv
        (cos, sin), (real, imaginary) = rotations.unbind(1), qkv[:2].chunk(2, dim=-1)
        turned = torch.cat([real * cos - imaginary * sin, real * sin + imaginary * cos], dim=-1)
        return torch.cat([turned.to(qkv.dtype), qkv[2:]])

    def after_attention(self, x: Tensor, attended: Tensor) -> Tensor:
        x = torch.add(x, self.out(rearrange(attended, "b h t d -> b t (h d)")))
        return torch.add(x, self.feed_forward(x))
