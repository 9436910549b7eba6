"""Finite scalar quantisation. A channel with L levels takes L even steps from -1 to 1."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class FSQ(nn.Module):
    top: Tensor  # each channel's highest digit

    def __init__(self, levels: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("top", torch.tensor(levels) - 1, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """(..., channels) -> the nearest values. The gradient passes as if through a tanh alone."""
        bounded = x.float().tanh()
        return self.values(self.digits(bounded.detach())) + (bounded - bounded.detach())

    def digits(self, values: Tensor) -> Tensor:
        """(..., channels) -> integers from 0 to L - 1"""
        return ((values.float().clamp(-1, 1) + 1) / 2 * self.top).round().long()

    def values(self, digits: Tensor) -> Tensor:
        return 2 * digits / self.top - 1
