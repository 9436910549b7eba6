"""The dynamics predictor of Eq. 2, and the KL terms of Eq. 6."""

import torch
from torch import Tensor

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.sequence_model import States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn import categorical
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise
from dreamformer_plugins.gpt.backbone import Backbone
from dreamformer_plugins.gpt.config import GPTConfig
from dreamformer_schemas.parts import LatentSpec


class GPT(Backbone):
    config: GPTConfig

    def __init__(
        self, config: GPTConfig, latent: LatentSpec, action_size: int, frames: int
    ) -> None:
        super().__init__(config, latent, action_size, frames)
        assert latent.classes
        self.classes = latent.classes

    def prior(self, h: Tensor) -> Tensor:
        """(B, T, width) -> log-probabilities (B, T, 1, categories, classes)"""
        logits = self.predictor(h).unsqueeze(2)
        return categorical.log_probabilities(logits, self.classes, self.config.unimix)

    def draw(self, prior: Tensor, before: Tensor, noise: Noise) -> Tensor:
        return categorical.sample(prior, noise)

    def losses(self, latent: Latent, actions: Tensor, step: int) -> Losses:
        free, real = self.config.free_nats, latent.real
        prior = self.prior(self.observe(latent, actions).h[:, 1:])
        posterior = latent.code[:, 1:].view_as(prior)
        kl = categorical.kl(posterior.detach(), prior)
        dynamics = masked_mean(kl.clamp(min=free), real)  # Eq. 6a
        toward_prior = categorical.kl(posterior, prior.detach())
        representation = masked_mean(toward_prior.clamp(min=free), real)  # Eq. 6b
        beta_3, beta_4 = self.config.kl_weights(step)
        terms = {
            "representation": representation,
            "dynamics": dynamics,
            "kl": masked_mean(kl, real),
        }
        return Losses(beta_3 * representation + beta_4 * dynamics, terms)

    def rollout_loss(self, imagined: States, truth: Latent) -> Tensor:
        posterior = truth.code.float().unflatten(-1, (-1, self.classes))
        likeliest, prior = posterior.argmax(-1), self.prior(imagined.h[:, 1:])
        weights = torch.where(likeliest[:, 1:] == likeliest[:, :1], 1, self.config.change_weight)
        each = categorical.kl(posterior[:, 1:].unsqueeze(-2), prior.unsqueeze(-2))
        return masked_mean((weights * each).sum(-1), truth.real)
