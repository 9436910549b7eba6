"""The intrinsic reward (Eq. 1), and its alternatives."""

from math import sqrt

import torch
from torch import Tensor

from dreamformer.interfaces.reward import Reward
from dreamformer.interfaces.sequence_model import States
from dreamformer_plugins.dream_imitation.config import StateRewardConfig


class StateReward(Reward):
    def __init__(self, config: StateRewardConfig) -> None:
        self.compares = config.compares

    def compared(self, states: States) -> Tensor:
        if self.compares == "both":
            return states.features().float()
        return (states.h if self.compares == "h" else states.z.flatten(2)).float()


class IntrinsicReward(StateReward):
    def __call__(self, imagined: States, expert: States) -> Tensor:
        ours, theirs = self.compared(imagined), self.compared(expert)
        larger = torch.maximum(ours.square().sum(-1), theirs.square().sum(-1))
        return (ours * theirs).sum(-1) / larger.clamp(min=1e-12)


class CosineReward(StateReward):
    def __call__(self, imagined: States, expert: States) -> Tensor:
        return torch.cosine_similarity(self.compared(imagined), self.compared(expert), dim=-1)


class L2Reward(StateReward):
    def __call__(self, imagined: States, expert: States) -> Tensor:
        gap = self.compared(imagined) - self.compared(expert)
        distance: Tensor = torch.linalg.vector_norm(gap, dim=-1) / sqrt(gap.shape[-1])
        return -distance
