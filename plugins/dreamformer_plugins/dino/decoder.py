"""From a token for each patch to pictures."""

from collections.abc import Mapping
from math import ceil

import torch
from einops import rearrange
from torch import Tensor, nn

from dreamformer.interfaces.tokenizer import Views
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.pixels import rarity_weights, resized, to_signed
from dreamformer_plugins.dino.config import FeaturesConfig
from dreamformer_schemas.data import Size


class PatchDecoder(nn.Module):
    def __init__(
        self, config: FeaturesConfig, cameras: Mapping[str, Size], width: int, channels: int
    ) -> None:
        super().__init__()
        self.cameras, self.patches, self.rarity = cameras, config.patches, config.rarity
        self.networks = nn.ModuleList(
            _network(width, channels, ceil(max(size) / (2 * self.patches)))
            for size in cameras.values()
        )

    def forward(self, tokens: Tensor) -> Views:
        """(B, T, cameras * patches ** 2, width) -> views in [-1, 1]"""
        grids = rearrange(tokens, "b t (v h w) c -> v (b t) c h w", h=self.patches, w=self.patches)
        views = {}
        for name, network, grid in zip(self.cameras, self.networks, grids, strict=True):
            pictures = resized(network(grid).permute(0, 2, 3, 1), self.cameras[name])
            views[name] = pictures.unflatten(0, tokens.shape[:2])
        return views

    def error(self, decoded: Views, views: Views, real: Tensor | None) -> Tensor:
        """The mean squared error over the cameras, against their uint8 pictures."""
        errors = []
        for name, view in decoded.items():
            squares = (view.float() - to_signed(views[name])).square()
            errors.append(masked_mean(squares * rarity_weights(views[name], self.rarity), real))
        return torch.stack(errors).mean()


def _network(width: int, channels: int, pixels: int) -> nn.Module:
    """Each patch becomes 2x2 cells, and each cell so many pixels down and across."""
    return nn.Sequential(
        nn.Conv2d(width, 4 * channels, 1),
        nn.PixelShuffle(2),
        nn.GroupNorm(1, channels),
        nn.GELU(),
        nn.Conv2d(channels, channels, 3, padding=1),
        nn.GroupNorm(1, channels),
        nn.GELU(),
        nn.Conv2d(channels, 3 * pixels**2, 1),
        nn.PixelShuffle(pixels),
    )
