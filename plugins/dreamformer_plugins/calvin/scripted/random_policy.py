"""Uniformly random actions: the floor for any score."""

import numpy as np

from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer_plugins.calvin.scripted.config import RandomConfig
from dreamformer_schemas.data import DataSpec

Draws = tuple[int, int]  # the seed, and how many actions have been drawn from it


class RandomPolicy(Policy[Draws]):
    fields = ()

    def __init__(self, config: RandomConfig, spec: DataSpec) -> None:
        self.size, self.binary = spec.action_size, list(spec.binary_actions)

    def start(self, seed: int) -> Draws:
        return seed, 0

    def instruct(self, goal: Goal, carry: Draws) -> Draws:
        return carry

    def act(self, observation: Observation, carry: Draws) -> tuple[Action, Draws]:
        seed, drawn = carry
        action = np.random.default_rng([seed, drawn]).uniform(-1, 1, self.size)
        action[self.binary] = np.where(action[self.binary] > 0, 1, -1)
        return action.astype(np.float32), (seed, drawn + 1)
