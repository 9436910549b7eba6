"""The paper's action head, and its baselines'."""

from math import log, pi

import torch
from torch import Tensor
from torch.nn.functional import softplus

from dreamformer.interfaces.action_head import ActionHead
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.mlp import Readout
from dreamformer.nn.noise import Noise
from dreamformer_plugins.actor.config import GaussianConfig, MixtureConfig
from dreamformer_plugins.actor.mixture import Mixture
from dreamformer_schemas.data import DataSpec

EDGE = 1 - 1e-6  # the nearest to -1 and +1 that a tanh is inverted


class GaussianHead(ActionHead):
    switches: Tensor

    def __init__(self, config: GaussianConfig, width: int, spec: DataSpec) -> None:
        super().__init__()
        self.config, self.readout = config, Readout(width, config.chunk * 2 * spec.action_size)
        self.register_buffer("switches", switch_mask(spec), persistent=False)

    def gaussian(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation of each action before its tanh."""
        mean, spread = self.readout(features).unflatten(-1, (self.config.chunk, -1)).chunk(2, -1)
        low, high = self.config.log_std
        return mean, (low + (high - low) * (spread.tanh() + 1) / 2).exp()

    def loss(self, features: Tensor, actions: Tensor, mask: Tensor, noise: Noise) -> Tensor:
        """L1 on motions, and cross-entropy on switches."""
        mean, _ = self.gaussian(features)
        errors = torch.where(
            self.switches, softplus(-2 * mean * actions), (mean.tanh() - actions).abs()
        )
        return masked_mean(errors.flatten(1, 2), mask.flatten(1))

    def sample(self, features: Tensor, noise: Noise, greedy: bool = False) -> Tensor:
        mean, deviation = self.gaussian(features)
        return (mean if greedy else mean + deviation * noise.normal(mean.shape)).tanh()

    def log_prob(self, features: Tensor, actions: Tensor) -> Tensor:
        (mean, deviation), actions = self.gaussian(features), actions.clamp(-EDGE, EDGE)
        normal = -(((actions.atanh() - mean) / deviation) ** 2 + log(2 * pi)) / 2 - deviation.log()
        return (normal - torch.log1p(-(actions**2))).sum(-1)


class MixtureHead(ActionHead):
    def __init__(self, config: MixtureConfig, width: int, spec: DataSpec) -> None:
        super().__init__()
        self.config, self.switches = config, list(spec.binary_actions)
        self.motions = [i for i in range(spec.action_size) if i not in self.switches]
        self.outputs = [len(self.motions) * 3 * config.components, len(self.switches)]
        self.readout = Readout(width, config.chunk * sum(self.outputs))

    def loss(self, features: Tensor, actions: Tensor, mask: Tensor, noise: Noise) -> Tensor:
        return masked_mean(-self.log_prob(features, actions).flatten(1), mask.flatten(1))

    def sample(self, features: Tensor, noise: Noise, greedy: bool = False) -> Tensor:
        """Switches are always drawn."""
        mixture, logits = self._distribution(features)
        actions = logits.new_empty(*logits.shape[:3], len(self.motions + self.switches))
        actions[..., self.motions] = mixture.likeliest() if greedy else mixture.sample(noise)
        on = noise.uniform(logits.shape) < logits.sigmoid()
        actions[..., self.switches] = torch.where(on, 1.0, -1.0)
        return actions

    def log_prob(self, features: Tensor, actions: Tensor) -> Tensor:
        mixture, logits = self._distribution(features)
        moved = mixture.log_probability(actions[..., self.motions], self.config.bins)
        return moved.sum(-1) - softplus(-logits * actions[..., self.switches]).sum(-1)

    def _distribution(self, features: Tensor) -> tuple[Mixture, Tensor]:
        """Of the motions, and the logit of +1 for each switch."""
        outputs = self.readout(features).unflatten(-1, (self.config.chunk, -1))
        motions, switches = outputs.split(self.outputs, dim=-1)
        shape = len(self.motions), 3, self.config.components
        return Mixture.of(motions.unflatten(-1, shape)), switches


def switch_mask(spec: DataSpec) -> Tensor:
    return torch.tensor([index in spec.binary_actions for index in range(spec.action_size)])
