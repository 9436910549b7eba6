"""One view as points (frames, points, 2 + values), each a row, a column and its values."""

from math import ceil

import torch
from einops import einsum, rearrange
from torch import Tensor, nn
from torch.nn.functional import pad

from dreamformer_plugins.keypoints.config import KeypointsConfig
from dreamformer_schemas.data import Size

SHARPNESS = 4  # of the spatial softmax, so that points settle on objects early
BLOB = 1.2  # cells: the first standard deviation of a decoded point
PACE = 3  # parameters that have far to go are scaled by this, and so learn as much faster
BACKDROPS = 6


class Scenery(nn.Module):
    """What the decoder adds for each kind of scene: to its maps, and to the picture itself."""

    def __init__(self, config: KeypointsConfig, size: Size, cells: int) -> None:
        super().__init__()
        self.maps = nn.Parameter(torch.zeros(BACKDROPS, cells, config.channels))
        self.pictures = nn.Parameter(torch.zeros(BACKDROPS, *size, 3))


class View(nn.Module):
    """Finds points with a spatial softmax, and draws each as a Gaussian blob.

    The decoder gets positions in no other form, so a point has to lie on what it describes.
    """

    rows: Tensor
    columns: Tensor

    def __init__(self, config: KeypointsConfig, size: Size) -> None:
        super().__init__()
        points, channels, patch = config.points, config.channels, config.patch
        self.size, self.patch = size, patch
        height, width = (ceil(side / patch) for side in size)
        self.register_buffer("rows", torch.linspace(-1, 1, height), persistent=False)
        self.register_buffer("columns", torch.linspace(-1, 1, width), persistent=False)
        self.usual = nn.Parameter(torch.zeros(*size, 3))
        self.features = nn.Sequential(
            nn.Conv2d(3, channels, patch, patch),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, 1, 1),
            nn.ReLU(inplace=True),
        )
        self.heat = nn.Conv2d(channels, points, 1)
        self.values = nn.Parameter(torch.randn(points, config.values, channels) / channels**0.5)
        self.log_width = nn.Parameter(torch.zeros(points, 1))
        self.palette = nn.Parameter(torch.randn(points, config.values + 1, channels) / 2)
        self.backdrop = nn.Parameter(torch.zeros(height * width, channels))
        self.scenery = Scenery(config, size, height * width) if config.scenery else None
        self.decoder = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(channels, 2 * channels, 3, 1, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(2 * channels, 3 * patch**2, 1),
        )
        self.register_load_state_dict_pre_hook(_migrate)  # type: ignore[no-untyped-call]

    def find(self, frames: Tensor) -> Tensor:
        """(frames, height, width, 3) in [-1, 1] -> points, in [-1, 1]"""
        frames = frames - PACE * self.usual.detach()
        below, beside = (-side % self.patch for side in self.size)
        if below or beside:
            frames = pad(frames, (0, 0, 0, beside, 0, below))
        maps = self.features(frames.permute(0, 3, 1, 2))
        attention = (SHARPNESS * self.heat(maps)).flatten(2).float().softmax(-1)
        pooled = attention @ maps.flatten(2).mT
        values = einsum(pooled, self.values, "n k c, k v c -> n k v").float().tanh()
        with torch.autocast(frames.device.type, enabled=False):  # bf16 would round to a pixel
            positions = attention @ torch.cartesian_prod(self.rows, self.columns)
        return torch.cat([positions, values], dim=-1)

    def decode(self, points: Tensor, blend: Tensor | None) -> Tensor:
        """points, and shares (frames, BACKDROPS) -> (frames, height, width, 3)"""
        down, across = (
            self._blob(points[..., :1], self.rows),
            self._blob(points[..., 1:2], self.columns),
        )
        colours = einsum(
            pad(points[..., 2:], (0, 1), value=1), self.palette, "n k v, k v c -> n k c"
        )
        blobs = down.to(colours.dtype)[..., None] * across.to(colours.dtype)[..., None, :]
        maps = blobs.flatten(2).mT @ colours + PACE * self.backdrop.to(colours.dtype)
        usual = self.usual.detach()
        if self.scenery and blend is not None:
            maps = maps + PACE * einsum(blend, self.scenery.maps, "n s, s p c -> n p c")
            usual = usual + einsum(blend, self.scenery.pictures, "n s, s h w c -> n h w c")
        patches = self.decoder(rearrange(maps, "n (h w) c -> n c h w", h=len(self.rows)))
        image: Tensor = rearrange(patches, "n (p q c) h w -> n (h p) (w q) c", p=self.patch, c=3)
        return image[:, : self.size[0], : self.size[1]] + PACE * usual

    def usual_loss(self, frames: Tensor) -> Tensor:
        """Draws `usual` to the mean frame. Points are then spent only on what changes."""
        return (PACE * self.usual - frames.mean(0)).square().mean()

    def _blob(self, position: Tensor, grid: Tensor) -> Tensor:
        width = BLOB * 2 / len(grid) * (PACE * self.log_width).exp()
        return (-((position - grid) / width).square() / 2).exp()


def _migrate(_: nn.Module, weights: dict[str, Tensor], prefix: str, *rest: object) -> None:
    """Runs of format version 1 have another name for the decoder."""
    for old in [name for name in weights if name.startswith(f"{prefix}painter.")]:
        weights[old.replace("painter.", "decoder.")] = weights.pop(old)
