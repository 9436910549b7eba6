"""What the two tokenizers share: each view's encoder and decoder, and their error."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from dreamformer.interfaces.tokenizer import Latent, Tokenizer, Views
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.mlp import relu_mlp
from dreamformer.nn.pixels import resized, to_signed
from dreamformer.nn.readings import reading_columns
from dreamformer_plugins.categorical_vae.config import ViewsConfig
from dreamformer_plugins.categorical_vae.decoder import Decoder
from dreamformer_plugins.categorical_vae.encoders import ENCODERS
from dreamformer_schemas.data import DataSpec


class ViewsTokenizer(Tokenizer):
    def __init__(self, config: ViewsConfig, data: DataSpec, logits: int | None) -> None:
        """The latent is a layer of `logits` after the features, or else the features."""
        super().__init__()
        self.cameras, self.sizes = config.views(data), config.sizes(data)
        self.readings, self.reading_weight = config.readings(data), config.reading_weight
        sensed = config.sensed(data)
        encoders = [ENCODERS[config.encoder](config, self.sizes[name]) for name in self.cameras]
        self.encoders = nn.ModuleList(encoders)
        self.posterior = nn.Sequential(
            nn.Linear(sum(encoder.width for encoder in encoders) + sensed, config.features),
            nn.LayerNorm(config.features),
            nn.GELU(),
            *([nn.Linear(config.features, logits)] if logits else []),
        )
        self.decoders = nn.ModuleList(
            Decoder(config, logits or config.features, self.sizes[name]) for name in self.cameras
        )
        self.reader = (
            relu_mlp(logits or config.features, config.features, sensed) if sensed else None
        )
        self.layout = torch.channels_last if config.channels_last else torch.contiguous_format
        self.to(memory_format=self.layout)

    def encode(self, views: Views) -> Tensor:
        features = []
        for name, encoder in zip(self.cameras, self.encoders, strict=True):
            maps = self._signed(views, name).permute(0, 3, 1, 2)
            maps = maps.contiguous(memory_format=self.layout)
            features.append(encoder(maps).unflatten(0, views[name].shape[:2]))
        features += reading_columns(views, self.readings)
        code: Tensor = self.posterior(torch.cat(features, dim=-1))
        return code.unsqueeze(2)

    def decode(self, z: Tensor) -> Views:
        return {
            name: resized(decoder(z.flatten(0, 2)), size).unflatten(0, z.shape[:2])
            for (name, size), decoder in zip(self.cameras.items(), self.decoders, strict=True)
        }

    def reconstruction(self, views: Views, latent: Latent) -> Tensor:
        """Summed over a frame, where the paper says "mean": that leaves the posterior uniform."""
        z = latent.z.flatten(0, 2)
        pairs = [
            (decoder(z).float(), self._signed(views, name))
            for name, decoder in zip(self.cameras, self.decoders, strict=True)
        ]
        if self.reader:
            sensed = torch.cat(reading_columns(views, self.readings), dim=-1).flatten(0, 1)
            root = self.reading_weight**0.5
            pairs.append((root * self.reader(z).float(), root * sensed))
        if latent.real is None:  # one fused pass over the pictures
            return torch.stack([mse_loss(*pair, reduction="sum") for pair in pairs]).sum() / len(z)
        errors = torch.stack([(guess - truth).square().flatten(1).sum(1) for guess, truth in pairs])
        return masked_mean(errors.sum(0).view_as(latent.real), latent.real)

    def _signed(self, views: Views, name: str) -> Tensor:
        return resized(to_signed(views[name].flatten(0, 1)), self.sizes[name])
