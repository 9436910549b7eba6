"""Cloning losses. Eq. 9 has none: one is the small recipes', and the other an ablation's."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from dreamformer.interfaces.algorithm import Batch
from dreamformer.nn.noise import Noise
from dreamformer_plugins.dream_imitation.agent import Agent
from dreamformer_plugins.dream_imitation.demonstrations import mean_of_real_steps
from dreamformer_schemas.data import ACTION


def clone(agent: Agent, expert: Tensor, projected: Tensor, batch: Batch) -> Tensor:
    """In the expert's states (B, H, state): L1 on its actions, and cross-entropy on binary ones."""
    actions = batch[ACTION][:, 1 - expert.shape[1] :]
    mean, _ = agent.gaussian(expert[:, :-1], projected)
    errors = (mean.tanh() - actions).abs()
    errors = torch.where(agent.binary, softplus(-2 * mean * actions), errors).mean(-1)
    return mean_of_real_steps(errors, batch)


def clone_in_dreams(
    agent: Agent, imagined: Tensor, projected: Tensor, batch: Batch, noise: Noise
) -> Tensor:
    """Table III's ablation: the squared error to the expert's actions, in imagined states."""
    errors = (
        agent.act(imagined[:, :-1], projected, noise) - batch[ACTION][:, 1 - imagined.shape[1] :]
    )
    return mean_of_real_steps(errors.square().mean(-1), batch)
