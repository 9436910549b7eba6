"""One view as poses (frames, sprites, 4). Lengths are in units of half its longer side."""

from math import tau

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, grid_sample, normalize

from dreamformer.nn.pixels import to_signed
from dreamformer_plugins.sprites.colours import travelling_colours
from dreamformer_plugins.sprites.config import SpritesConfig
from dreamformer_schemas.data import Size

SHARPNESS = 4  # of the spatial softmax
COLOUR_PRIOR = 20  # the logit that a pixel loses for each unit of squared distance in colour
RINGS, SPOKES = 8, 64  # the polar grid on which an object's mask is read
PACE, ALPHA_PACE = 3, 10  # parameters that have far to go are scaled by these


class View(nn.Module):
    """An object's position is the centre of its mask, and its angle is where that mask leans.

    Both turn and slide with the object from the first update on, so its picture can form at once.
    """

    pixels: Tensor
    cells: Tensor
    spokes: Tensor
    blob: Tensor
    sought: Tensor

    def __init__(self, config: SpritesConfig, size: Size) -> None:
        super().__init__()
        count, side, self.reach = config.sprites, config.side, config.reach
        self.heat = nn.Sequential(
            nn.Conv2d(3, config.channels, 4, 2, 1),
            nn.ReLU(inplace=True),
            last := nn.Conv2d(config.channels, count, 1),
        ).to(memory_format=torch.channels_last)
        last.weight.data.mul_(0.1)
        self.rings = nn.Parameter(torch.linspace(0, 1, RINGS).square().repeat(count, 1))
        self.ground = nn.Parameter(torch.zeros(3, 1, 1))
        self.backdrop = nn.Parameter(torch.zeros(3, *size))
        self.colours = nn.Parameter(torch.zeros(count, 3, 1, 1))
        self.templates = nn.Parameter(torch.zeros(count, 4, side, side))
        pixels, angles = _centres(size), torch.arange(SPOKES) * tau / SPOKES
        fixed = {
            "pixels": pixels,
            "cells": avg_pool2d(pixels.permute(2, 0, 1), 2).permute(1, 2, 0),
            "spokes": torch.stack([angles.cos(), angles.sin()], dim=-1),
            "blob": 1 - 8 * _centres((side, side)).square().sum(-1),
        }
        for name, values in fixed.items():
            self.register_buffer(name, values.contiguous(), persistent=False)
        self.register_buffer("sought", torch.zeros(count, 3))

    @torch.no_grad()
    def initialise(self, frames: Tensor) -> None:
        """From random weights, the sprites of half the runs settled on one object or on none."""
        ground = to_signed(frames[0 :: max(1, len(frames) // 16)]).flatten(0, 2).median(0).values
        self.sought.copy_(travelling_colours(frames, ground, len(self.sought)))
        self.ground.copy_(ground[:, None, None] / PACE)
        self.colours.copy_(self.sought[..., None, None] / PACE)

    def find(self, frames: Tensor) -> Tensor:
        """(frames, height, width, 3) in [-1, 1] -> poses"""
        maps = frames.permute(0, 3, 1, 2)
        colours = avg_pool2d(maps, 2).permute(0, 2, 3, 1)
        alike = 2 * colours @ self.sought.T - colours.square().sum(-1, keepdim=True)
        logits = SHARPNESS * self.heat(maps) + COLOUR_PRIOR * alike.permute(0, 3, 1, 2)
        masks = logits.flatten(2).softmax(-1)
        centres = masks @ self.cells.flatten(0, 1)
        radii = torch.linspace(1 / RINGS, 1, RINGS, device=frames.device) * self.reach
        around = centres.view(-1, 1, 1, 2) + radii[:, None, None] * self.spokes
        first, last = self.cells[0, 0], self.cells[-1, -1]
        polar = grid_sample(
            masks.reshape(-1, 1, *self.cells.shape[:2]),
            2 * (around - first) / (last - first) - 1,
            align_corners=True,
        ).view(*centres.shape[:2], RINGS, SPOKES)
        leaning = (polar * self.rings[..., None]).sum(2) @ self.spokes
        return torch.cat([centres, normalize(leaning, dim=-1, eps=1e-6)], dim=-1)

    def decode(self, poses: Tensor) -> Tensor:
        """poses -> (frames, height, width, 3)"""
        centres, headings = poses.transpose(0, 1).chunk(2, dim=-1)
        cos, sin = (normalize(headings, dim=-1, eps=1e-6) / self.reach).unbind(-1)
        turn = torch.stack([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2))
        places = self.pixels.flatten(0, 1) @ turn - centres[..., None, :] @ turn
        alpha = (self.blob + ALPHA_PACE * self.templates[:, 3:]).sigmoid()
        rgba = torch.cat([alpha * (PACE * self.colours + self.templates[:, :3]), alpha], dim=1)
        image = PACE * (self.ground + self.backdrop).flatten(1)[:, None]
        for layer in grid_sample(rgba, places, align_corners=False):  # (4, frames, pixels)
            image = torch.addcmul(layer[:3], image, 1 - layer[3:])
        return torch.unflatten(image, 2, self.pixels.shape[:2]).permute(1, 2, 3, 0)


def _centres(size: Size) -> Tensor:
    """Each pixel's x and y, (height, width, 2)."""
    rows, columns = ((2 * torch.arange(side) + 1 - side) / max(size) for side in size)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1)
