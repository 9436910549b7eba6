"""Uniformly random actions: the floor for any score."""

import numpy as np

from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer_plugins.calvin.scripted.config import RandomConfig
from dreamformer_schemas.data import DataSpec

Draws = tuple[int, int]  # the seed, and how many actions have been drawn from it


class RandomPolicy(Policy[Draws]):
    fields = ()

    def __init__(self, config: RandomConfig, spec: DataSpec) -> None:
        limits = np.array([each.limits or (-1, 1) for each in spec.dimensions], float)
        self.low, self.high = limits[:, 0], limits[:, 1]
        self.binary = list(spec.binary_actions)

    def fingerprint(self) -> str:
        """Its actions follow from its code alone."""
        return ""

    def start(self, seed: int) -> Draws:
        return seed, 0

    def instruct(self, goal: Goal, carry: Draws) -> Draws:
        return carry

    def act(self, observation: Observation, carry: Draws) -> tuple[Action, Draws]:
        seed, drawn = carry
        action = np.random.default_rng([seed, drawn]).uniform(self.low, self.high)
        nearer_end = np.where(action > (self.low + self.high) / 2, self.high, self.low)
        action[self.binary] = nearer_end[self.binary]
        return action.astype(np.float32), (seed, drawn + 1)
