import torch
from torch import Tensor

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent, Tokenizer, Views
from dreamformer.nn.noise import Noise
from dreamformer.nn.readings import reading_columns
from dreamformer_plugins.dino.config import DINOv2Config
from dreamformer_plugins.dino.decoder import PatchDecoder
from dreamformer_plugins.dino.features import Features
from dreamformer_schemas.data import DataSpec


class DINOv2(Tokenizer):
    """A token is a patch's features, and then all the readings."""

    mean: Tensor
    scale: Tensor

    def __init__(self, config: DINOv2Config, data: DataSpec) -> None:
        super().__init__()
        cameras, self.width = config.views(data), config.model_width
        self.features, self.readings = Features(config, cameras), config.readings(data)
        # A token's squared error is then that of its features and alpha times that of its readings.
        self.gain = (config.reading_weight * self.width / max(1, config.sensed(data))) ** 0.5
        self.register_buffer("mean", torch.zeros(config.all_patches(data), self.width))
        self.register_buffer("scale", torch.ones(()))
        self.decoder = None
        if config.decodes:
            self.decoder = PatchDecoder(config, cameras, self.width, config.decoder_channels)

    def encode(self, views: Views) -> Tensor:
        features = (self.features(views) - self.mean) / self.scale
        columns = reading_columns(views, self.readings)
        tiled = [self.gain * each.unsqueeze(2).expand(*features.shape[:3], 1) for each in columns]
        return torch.cat([features, *tiled], dim=-1)

    def sample(self, code: Tensor, noise: Noise) -> Latent:
        return Latent(code, code.float())

    def decode(self, z: Tensor) -> Views:
        assert self.decoder
        views: Views = self.decoder(z[..., : self.width] * self.scale + self.mean)
        return views

    def losses(self, views: Views, latent: Latent) -> Losses:
        if not self.decoder:
            return super().losses(views, latent)
        error = self.decoder.error(self.decode(latent.z.detach()), views, latent.real)
        return Losses(error, {"reconstruction": error})

    def calibrate(self, views: Views) -> None:
        """One scale serves all the features, so that distances keep their proportions."""
        variance, mean = torch.var_mean(self.features(views).flatten(0, 1), dim=0)
        self.mean.copy_(mean)
        self.scale.copy_(variance.mean().sqrt().clamp(min=0.01))
