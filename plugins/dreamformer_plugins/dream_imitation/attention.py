"""An actor that looks at a few of the latent's points, which its goal picks out. Not in the paper.

An MLP over all the points has to learn a skill anew for each object. Here the objects share it.
"""

from collections.abc import Callable
from math import prod, sqrt

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from dreamformer.nn.mlp import ConditionedMLP, ModulatedMLP

KEY = 32
QUERY_WIDTH, QUERY_DEPTH = 128, 2
SPREAD = 3  # brings a point's values to a standard deviation of about 1


class PointAttention(nn.Module):
    """Each head gives a weighted mean of one view's points. Built around the actor's own MLP."""

    def __init__(
        self,
        network: Callable[[int], ConditionedMLP | ModulatedMLP],
        locate: Callable[[Tensor], Tensor],
        shape: tuple[int, int, int],
        heads: int,
        state: int,
        condition: int,
    ) -> None:
        """A state begins with the points, which `locate` gives the `shape` (views, P, width)."""
        super().__init__()
        views, points, width = shape
        self.locate, self.size, self.heads = locate, prod(shape), (views, heads, -1)
        rest = state - self.size
        self.key = nn.Linear(width, KEY)
        self.identity = nn.Parameter(torch.randn(views, points, KEY))
        self.asking = ModulatedMLP(rest + 1, condition, QUERY_WIDTH, QUERY_DEPTH)
        self.query = nn.Linear(QUERY_WIDTH, views * heads * KEY)
        self.preference = nn.Linear(condition, views * heads * points, bias=False)
        nn.init.zeros_(self.preference.weight)
        self.network = network(rest + views * heads * width)
        self.parts = [each.out_features for each in (self.preference, self.asking.condition)]
        self.parts.append(self.network.condition.out_features)

    def project(self, condition: Tensor) -> Tensor:
        """(B, condition) -> (B, 1, ..)"""
        mlps = self.asking.project(condition), self.network.project(condition)
        return torch.cat([self.preference(condition).unsqueeze(1), *mlps], dim=-1)

    def forward(self, states: Tensor, projected: Tensor) -> Tensor:
        """(B, T, state) -> (B, T, width)"""
        preference, asked, told = projected.split(self.parts, dim=-1)
        points, rest = SPREAD * self.locate(states[..., : self.size]), states[..., self.size :]
        keys = silu(self.key(points) + self.identity)
        # The 1 is for a robot that has no readings.
        queries = self.query(self.asking(pad(rest, (0, 1), value=1), asked))
        scores = queries.unflatten(-1, self.heads) @ keys.mT * (2 / sqrt(KEY))
        weights = (scores.float() + preference.unflatten(-1, self.heads)).softmax(-1)
        with torch.autocast(states.device.type, enabled=False):  # bf16 would round to a pixel
            attended = weights @ points.float()
        hidden: Tensor = self.network(torch.cat([attended.flatten(2), rest], dim=-1), told)
        return hidden
