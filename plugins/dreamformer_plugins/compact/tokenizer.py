import torch
from torch import Tensor, nn

from dreamformer.data.latents import CODE
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent, Tokenizer, Views
from dreamformer.nn.mlp import relu_mlp
from dreamformer.nn.noise import Noise
from dreamformer_plugins.compact.config import ResamplerConfig
from dreamformer_plugins.compact.fsq import FSQ
from dreamformer_plugins.compact.queries import QueryTransformer
from dreamformer_plugins.dino.decoder import PatchDecoder
from dreamformer_plugins.dino.features import Features
from dreamformer_schemas.data import DataSpec


class RawFeatures(Tokenizer):
    def __init__(self, features: Features) -> None:
        super().__init__()
        self.features = features

    def encode(self, views: Views) -> Tensor:
        features: Tensor = self.features(views)
        return features

    def sample(self, code: Tensor, noise: Noise) -> Latent:
        return Latent(code, code.float())


class Resampler(Tokenizer):
    """Its code is FSQ's values, which hold as much as ids do and let a gradient pass."""

    def __init__(self, config: ResamplerConfig, data: DataSpec) -> None:
        super().__init__()
        cameras, patches, width = config.views(data), config.all_patches(data), config.width
        self.channels, values = config.decoder_channels, len(config.levels)
        self.features, self.patch = Features(config, cameras), nn.Linear(config.model_width, width)
        self.places = nn.Parameter(torch.randn(2, patches, width))
        self.queries = nn.Parameter(torch.randn(config.tokens, width))
        self.transformer = QueryTransformer(width, config.blocks, config.heads, 4, 0)
        self.head, self.fsq = nn.Linear(width, values), FSQ(config.levels)
        self.spread = relu_mlp(config.tokens * values, width, patches * self.channels)
        self.decoder = PatchDecoder(config, cameras, self.channels, self.channels)

    def frozen_part(self) -> Tokenizer:
        return RawFeatures(self.features)

    def encode(self, views: Views) -> Tensor:
        features = views[CODE].float() if CODE in views else self.features(views)
        # A place scales its patch too. Otherwise attention, which starts as a plain mean, would
        # show what is in a picture and not where.
        context = self.patch(features.flatten(0, 1)) * self.places[0] + self.places[1]
        outputs = self.transformer(self.queries.expand(len(context), -1, -1), context)
        return torch.unflatten(self.fsq(self.head(outputs)), 0, features.shape[:2])

    def sample(self, code: Tensor, noise: Noise) -> Latent:
        return Latent(code, code.float())

    def decode(self, z: Tensor) -> Views:
        views: Views = self.decoder(self.spread(z.flatten(2)).unflatten(-1, (-1, self.channels)))
        return views

    def losses(self, views: Views, latent: Latent) -> Losses:
        error = self.decoder.error(self.decode(latent.z), views, latent.real)
        return Losses(error, {"reconstruction": error})
