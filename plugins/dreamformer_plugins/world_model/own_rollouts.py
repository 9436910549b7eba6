"""Learning from the model's own rollouts, in which small errors add up until objects move."""

import torch
from torch import Tensor

from dreamformer.dreaming.rollout import replay
from dreamformer.interfaces.algorithm import Step
from dreamformer.interfaces.sequence_model import SequenceModel
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn import categorical
from dreamformer.nn.noise import Noise
from dreamformer_plugins.world_model.config import WorldModelLearningConfig
from dreamformer_schemas.parts import LatentSpec


def rollout_loss(
    dynamics: SequenceModel,
    latent: Latent,
    actions: Tensor,
    shape: LatentSpec,
    config: WorldModelLearningConfig,
    step: Step,
) -> Tensor:
    """Updates take turns over the starts, so that every length of context is trained."""
    start = step.number % (config.sequence_length - config.rollout_steps)
    code, dreamt = latent.code.detach(), slice(start, start + config.rollout_steps + 1)
    z = (latent.z.detach() if shape.classes else code)[:, : start + 1]
    z = _perturbed(z, config.context_noise, shape.classes, step.noise)
    observed = dynamics.observe(Latent(code[:, : start + 1], z), actions[:, :start])
    imagined = replay(dynamics, observed, start, actions[:, start : dreamt.stop - 1], step.noise)
    real = None if latent.real is None else latent.real[:, dreamt]
    return dynamics.rollout_loss(imagined.states, Latent(code[:, dreamt], code[:, dreamt], real))


def _perturbed(z: Tensor, amount: float, classes: int | None, noise: Noise) -> Tensor:
    if not classes:
        return z + amount * noise.normal(z.shape)
    chances = torch.unflatten(z, -1, (-1, classes)) * (1 - amount) + amount / classes
    return categorical.sample(chances.log(), noise)
