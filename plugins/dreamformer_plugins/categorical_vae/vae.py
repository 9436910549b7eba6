"""The encoder and decoder of Eq. 2, and their terms of Eq. 3."""

from math import log

import torch
from torch import Tensor, nn

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent, Tokenizer, Views
from dreamformer.nn import categorical
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import to_signed
from dreamformer_plugins.categorical_vae.config import CategoricalVAEConfig
from dreamformer_plugins.categorical_vae.decoder import Decoder
from dreamformer_plugins.categorical_vae.encoders import ENCODERS
from dreamformer_schemas.data import DataSpec


class CategoricalVAE(Tokenizer):
    def __init__(self, config: CategoricalVAEConfig, data: DataSpec) -> None:
        super().__init__()
        self.config = config
        self.cameras = sorted(data.cameras)
        encoders = [ENCODERS[config.encoder](config, data.cameras[name]) for name in self.cameras]
        self.encoders = nn.ModuleList(encoders)
        self.posterior = nn.Sequential(
            nn.Linear(sum(encoder.width for encoder in encoders), config.features),
            nn.LayerNorm(config.features),
            nn.GELU(),
            nn.Linear(config.features, config.categories * config.classes),
        )
        self.decoders = nn.ModuleList(Decoder(config, data.cameras[name]) for name in self.cameras)
        self.layout = torch.channels_last if config.channels_last else torch.contiguous_format
        self.to(memory_format=self.layout)  # type: ignore[call-overload]

    def encode(self, views: Views) -> Tensor:
        features = []
        for name, encoder in zip(self.cameras, self.encoders, strict=True):
            frames = to_signed(views[name].flatten(0, 1)).permute(0, 3, 1, 2)
            maps = frames.contiguous(memory_format=self.layout)
            features.append(encoder(maps).unflatten(0, views[name].shape[:2]))
        logits = self.posterior(torch.cat(features, dim=-1)).unsqueeze(2)
        classes, unimix = self.config.classes, self.config.unimix
        return categorical.log_probabilities(logits, classes, unimix).flatten(-2)

    def sample(self, code: Tensor, noise: Noise) -> Latent:
        return Latent(code, categorical.sample(self._posterior(code), noise))

    def decode(self, z: Tensor) -> Views:
        return {
            name: decoder(z.flatten(0, 2)).unflatten(0, z.shape[:2])
            for name, decoder in zip(self.cameras, self.decoders, strict=True)
        }

    def losses(self, views: Views, latent: Latent) -> Losses:
        config, frames = self.config, latent.z.shape[0] * latent.z.shape[1]
        # Summed over a frame, where the paper says "mean": a mean leaves the posterior uniform.
        errors = [
            nn.functional.mse_loss(image.float(), to_signed(views[name]), reduction="sum")
            for name, image in self.decode(latent.z).items()
        ]
        reconstruction = torch.stack(errors).sum() / frames
        largest = config.categories * log(config.classes)
        entropy = categorical.entropy(self._posterior(latent.code)).mean() / largest  # Eq. 4, 5
        total = config.reconstruction_weight * reconstruction - config.entropy_weight * entropy
        return Losses(total, {"reconstruction": reconstruction, "entropy": entropy})

    def _posterior(self, code: Tensor) -> Tensor:
        return torch.unflatten(code.float(), -1, (self.config.categories, self.config.classes))
