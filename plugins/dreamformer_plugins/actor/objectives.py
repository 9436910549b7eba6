"""Cloning, and the weighted sum of any objectives."""

from collections.abc import Iterable

import torch

from dreamformer import registry
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.objective import Experience, Objective
from dreamformer_plugins.actor.config import CloningObjectiveConfig
from dreamformer_schemas.agent_parts import ObjectiveConfig


class CloningObjective(Objective):
    def __init__(self, config: CloningObjectiveConfig) -> None:
        self.config = config

    def __call__(self, experience: Experience) -> Losses:
        expert = experience.demonstrated
        loss = experience.head.loss(expert.features, expert.chunks, expert.mask, experience.noise)
        return Losses(loss, {"cloning": loss})


class WeightedSum(Objective):
    def __init__(self, configs: Iterable[ObjectiveConfig]) -> None:
        self.parts = [(config, registry.build(config)) for config in configs]
        self.needs = frozenset().union(*(config.needs for config, _ in self.parts))

    def __call__(self, experience: Experience) -> Losses:
        total = torch.zeros(())
        terms: dict[str, torch.Tensor] = {}
        for config, objective in self.parts:
            loss, named = objective(experience)
            total, terms = total + config.weight * loss, terms | named
        return Losses(total, terms)
