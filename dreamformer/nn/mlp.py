"""Multilayer perceptrons."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu


def relu_mlp(*widths: int) -> nn.Sequential:
    """Linear layers through these widths, with a ReLU between each and the next."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs), nn.ReLU()])
    return nn.Sequential(*list(layers)[:-1])


def normed_mlp(*widths: int) -> nn.Sequential:
    return nn.Sequential(relu_mlp(*widths), nn.LayerNorm(widths[-1]))


class ConditionedMLP(nn.Module):
    """An MLP of [state, condition], whose first layer sees a window's condition only once."""

    def __init__(self, state: int, condition: int, width: int, depth: int) -> None:
        super().__init__()
        self.state = nn.Linear(state, width, bias=False)
        self.condition = nn.Linear(condition, width)
        self.layers = nn.Sequential(nn.LayerNorm(width, 1e-3), nn.ELU())
        for _ in range(depth - 1):
            self.layers.extend([nn.Linear(width, width), nn.LayerNorm(width, 1e-3), nn.ELU()])

    def project(self, condition: Tensor) -> Tensor:
        """(B, condition) -> (B, 1, width)"""
        projected: Tensor = self.condition(condition)
        return projected.unsqueeze(1)

    def forward(self, states: Tensor, projected: Tensor) -> Tensor:
        """(B, T, state) -> (B, T, width)"""
        hidden: Tensor = self.layers(self.state(states) + projected)
        return hidden


class ModulatedMLP(nn.Module):
    """`ConditionedMLP` with residual layers, each scaled and shifted by the condition (FiLM)."""

    def __init__(self, state: int, condition: int, width: int, depth: int) -> None:
        super().__init__()
        self.width = width
        self.layers = nn.ModuleList(nn.Linear(n, width) for n in [state, *[width] * (depth - 1)])
        self.condition = nn.Linear(condition, 2 * depth * width)

    def project(self, condition: Tensor) -> Tensor:
        """(B, condition) -> (B, 1, 2 * depth * width)"""
        projected: Tensor = self.condition(condition)
        return projected.unsqueeze(1)

    def forward(self, states: Tensor, projected: Tensor) -> Tensor:
        """(B, T, state) -> (B, T, width)"""
        hidden, parts = states, iter(projected.split(self.width, dim=-1))
        for number, layer in enumerate(self.layers):
            normed = layer_norm(layer(hidden), (self.width,))
            change = silu(torch.addcmul(next(parts), normed, 1 + next(parts)))
            hidden = hidden + change if number else change
        return hidden


class Readout(nn.Linear):
    """A last layer, in fp32. Values reach 200, where bf16 steps by 1: as much as a whole reward."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())
