"""An action head that can hold several ways of doing a thing (Lipman et al., 2023)."""

from math import pi

import torch
from torch import Tensor, nn

from dreamformer.interfaces.action_head import ActionHead
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.mlp import Readout
from dreamformer.nn.noise import Noise
from dreamformer_plugins.actor.config import FlowConfig
from dreamformer_schemas.data import DataSpec

FREQUENCIES = 8  # at which the network is told the time


class FlowHead(ActionHead):
    """Time runs from noise at 0 to the actions at 1."""

    def __init__(self, config: FlowConfig, width: int, spec: DataSpec) -> None:
        super().__init__()
        self.config, self.shape = config, (config.chunk, spec.action_size)
        size, hidden = config.chunk * spec.action_size, config.width
        self.condition = nn.Linear(width, hidden)
        self.first = nn.Linear(size + FREQUENCIES, hidden)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(hidden), nn.SiLU(), nn.Linear(hidden, hidden))
            for _ in range(config.depth)
        )
        self.last = nn.Sequential(nn.SiLU(), Readout(hidden, size))

    def velocity(self, condition: Tensor, chunks: Tensor, time: Tensor) -> Tensor:
        """(B, T, K, A), at `time` (B, T, 1)."""
        clock = (pi * time * torch.arange(1, FREQUENCIES + 1, device=time.device)).cos()
        hidden = condition + self.first(torch.cat([chunks.flatten(2), clock], dim=-1))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return torch.unflatten(self.last(hidden), -1, self.shape)

    def loss(self, features: Tensor, actions: Tensor, mask: Tensor, noise: Noise) -> Tensor:
        start, time = noise.normal(actions.shape), noise.uniform((*actions.shape[:2], 1))
        # Masked actions stay noise, or they would reach the others through the network's input.
        way = (self.config.scale * actions - start) * mask.unsqueeze(-1)
        guess = self.velocity(self.condition(features), start + time.unsqueeze(-1) * way, time)
        return masked_mean((guess - way).square().flatten(1, 2), mask.flatten(1))

    def sample(self, features: Tensor, noise: Noise, greedy: bool = False) -> Tensor:
        """If `greedy`, the flow starts from the likeliest noise, which is zero."""
        condition, steps = self.condition(features), self.config.steps
        shape = *features.shape[:2], *self.shape
        chunks = torch.zeros(shape, device=features.device) if greedy else noise.normal(shape)
        for step in range(steps):
            time = chunks.new_full((*shape[:2], 1), step / steps)
            chunks = chunks + self.velocity(condition, chunks, time) / steps
        return (chunks / self.config.scale).clamp(-1, 1)
