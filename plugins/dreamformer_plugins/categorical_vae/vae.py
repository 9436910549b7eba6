"""The encoder and decoder of Eq. 2, and their terms of Eq. 3."""

from math import log

import torch
from torch import Tensor

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent, Views
from dreamformer.nn import categorical
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise
from dreamformer_plugins.categorical_vae.config import CategoricalVAEConfig
from dreamformer_plugins.categorical_vae.views import ViewsTokenizer
from dreamformer_schemas.data import DataSpec


class CategoricalVAE(ViewsTokenizer):
    def __init__(self, config: CategoricalVAEConfig, data: DataSpec) -> None:
        super().__init__(config, data, config.categories * config.classes)
        self.config = config

    def encode(self, views: Views) -> Tensor:
        classes, unimix = self.config.classes, self.config.unimix
        return categorical.log_probabilities(super().encode(views), classes, unimix).flatten(-2)

    def sample(self, code: Tensor, noise: Noise) -> Latent:
        return Latent(code, categorical.sample(self._posterior(code), noise))

    def losses(self, views: Views, latent: Latent) -> Losses:
        config, reconstruction = self.config, self.reconstruction(views, latent)
        largest = config.categories * log(config.classes)
        entropies = categorical.entropy(self._posterior(latent.code))
        entropy = masked_mean(entropies, latent.real) / largest  # Eq. 4, 5
        total = config.reconstruction_weight * reconstruction - config.entropy_weight * entropy
        return Losses(total, {"reconstruction": reconstruction, "entropy": entropy})

    def _posterior(self, code: Tensor) -> Tensor:
        return torch.unflatten(code.float(), -1, (self.config.categories, self.config.classes))
