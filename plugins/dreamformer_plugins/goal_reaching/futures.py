"""Dreams that score by how near to a goal they end."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dreamformer.dreaming.rollout import replay
from dreamformer.interfaces.planner import Futures
from dreamformer.interfaces.sequence_model import Rollout, States
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.nn.noise import Noise
from dreamformer_plugins.goal_reaching.config import GoalPlannerConfig


@dataclass
class GoalFutures(Futures):
    """One of its actions lasts for `hold` of the model's steps, and its policy acts at random."""

    config: GoalPlannerConfig
    model: WorldModel[Any]
    observed: States
    goal: Tensor  # (1, 1, N, width)
    switches: Tensor  # (A,): true for an action that is either -1 or 1
    noise: Noise

    def of_policy(self, count: int, steps: int) -> Rollout:
        drawn = self.config.deviation * self.noise.normal((count, steps, len(self.switches)))
        return self.of_actions(drawn.clamp(-1, 1))

    def of_actions(self, actions: Tensor) -> Rollout:
        dynamics, last, hold = self.model.dynamics, self.observed.z.shape[1] - 1, self.config.hold
        dreamt = replay(dynamics, self.observed, last, self.held(actions), self.noise, len(actions))
        return Rollout(
            States(dreamt.states.h[:, ::hold], dreamt.states.z[:, ::hold]), actions, None
        )

    def score(self, rollout: Rollout) -> Tensor:
        z: Tensor = self.model.dynamics.decodable(rollout.states.between(-1))
        if not z.is_floating_point():
            z = self.model.tokenizer.sample(z, self.noise).z
        return -(z - self.goal).square().mean((1, 2, 3))

    def held(self, actions: Tensor) -> Tensor:
        """(..., steps, A) -> the action for each of the model's steps"""
        rounded = torch.where(self.switches, torch.where(actions < 0, -1.0, 1.0), actions)
        return rounded.repeat_interleave(self.config.hold, dim=-2)
