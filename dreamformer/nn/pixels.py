"""Images as tensors of shape (..., height, width, 3)."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from dreamformer.nn.noise import Noise
from dreamformer_schemas.data import Size

STRAY_PIXELS = 4  # added to each colour's count, so that an odd pixel at an edge is no object


def to_signed(frames: Tensor) -> Tensor:
    """uint8 -> [-1, 1]"""
    return frames.float().div_(127.5).sub_(1)


def to_uint8(frames: Tensor) -> Tensor:
    """[-1, 1] -> uint8"""
    return ((frames.float() + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)


def resized(frames: Tensor, size: Size) -> Tensor:
    """Real-valued (frames, height, width, 3) at another size."""
    if frames.shape[1:3] == size:
        return frames
    maps: Tensor = interpolate(
        frames.float().permute(0, 3, 1, 2), size, mode="bilinear", antialias=True
    )
    return maps.permute(0, 2, 3, 1)


def random_shift(frames: Tensor, share: float, noise: Noise) -> Tensor:
    """Move each sequence of (B, T, height, width, 3) by one offset, repeating the edge pixels.

    The offset is up to `share` of each side, in whole pixels.
    """
    for axis in (2, 3):
        side = frames.shape[axis]
        if reach := round(share * side):
            offset = (noise.uniform((len(frames), 1)) * (2 * reach + 1)).long() - reach
            source = (torch.arange(side, device=frames.device) + offset).clamp(0, side - 1)
            shape = [len(frames), 1, 1, 1, 1]
            shape[axis] = side
            frames = frames.gather(axis, source.view(shape).expand_as(frames))
    return frames


def color_jitter(frames: Tensor, reach: float, noise: Noise) -> Tensor:
    """Give each frame of uint8 (B, T, height, width, 3) a random gain and random powers.

    Black and pure hues stay what they are, while a colour such as a wood's changes. The logarithm
    of a channel's power is up to `reach`, two thirds of it shared, and of the gain half as much.
    """
    draws = reach * (2 * noise.uniform((*frames.shape[:2], 5, 1)) - 1)
    gain, shared, own = draws.split([1, 1, 3], dim=2)
    levels = torch.linspace(0, 1, 256, device=frames.device) ** ((2 * shared + own) / 3).exp()
    tables: Tensor = (255 * (gain / 2).exp() * levels).round().clamp(max=255)
    return tables.to(torch.uint8).mT.gather(2, frames.flatten(2, 3).long()).view(frames.shape)


def rarity_weights(frames: Tensor, power: float) -> Tensor:
    """uint8 frames -> weights (..., height, width, 1) whose mean over each frame is 1.

    A pixel's weight is the number of pixels of its colour to the power of `-power`, so that a
    small object counts for more than its area. Each channel has four levels.
    """
    red, green, blue = (frames >> 6).unbind(-1)
    colours = (16 * red + 4 * green + blue).flatten(-2).long()
    ones = torch.ones((), device=frames.device).expand(colours.shape)
    counts = ones.new_zeros((*colours.shape[:-1], 64)).scatter_add_(-1, colours, ones)
    weights = (counts + STRAY_PIXELS) ** -power
    weights *= colours.shape[-1] / (weights * counts).sum(-1, keepdim=True)
    return weights.gather(-1, colours).view(*frames.shape[:-1], 1)
