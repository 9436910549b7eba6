"""The colours of the things that move."""

import torch
from torch import Tensor

LEVELS = 8  # of each channel
SELDOM = 8  # the higher, the less a colour counts where it is often found


def travelling_colours(frames: Tensor, backdrop: Tensor, count: int) -> Tensor:
    """uint8 frames (N, height, width, 3) -> colours (count, 3) in [-1, 1], as is `backdrop` (3,).

    Each is often seen but seldom in the same place, and is unlike the backdrop and the others.
    """
    red, green, blue = (frames // (256 // LEVELS)).flatten(1, 2).short().unbind(-1)
    bins = ((red * LEVELS + green) * LEVELS + blue).long()
    ones = torch.ones((), device=frames.device).expand(bins.shape)
    shares = ones.new_zeros(LEVELS**3, bins.shape[1]).scatter_add_(0, bins, ones) / len(frames)
    travel = (shares * (1 - shares) ** SELDOM).sum(1)
    levels = (2 * torch.arange(LEVELS, device=frames.device) + 1) / LEVELS - 1
    palette, chosen = torch.cartesian_prod(levels, levels, levels), backdrop[None]
    for _ in range(count):
        apart = (palette[:, None] - chosen).square().sum(-1).amin(1)
        chosen = torch.cat([chosen, palette[(travel * apart.square()).argmax(), None]])
    return chosen[1:]
