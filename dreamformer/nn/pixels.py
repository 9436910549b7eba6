"""Images as tensors of shape (..., height, width, 3)."""

import torch
from torch import Tensor

from dreamformer.nn.noise import Noise


def to_signed(frames: Tensor) -> Tensor:
    """uint8 -> [-1, 1]"""
    return frames.float().div_(127.5).sub_(1)


def to_uint8(frames: Tensor) -> Tensor:
    """[-1, 1] -> uint8"""
    return ((frames.float() + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)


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
