import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent, Tokenizer, Views
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import resized, to_signed
from dreamformer_example.config import ThumbnailConfig
from dreamformer_schemas.data import DataSpec


class Thumbnail(Tokenizer):
    def __init__(self, config: ThumbnailConfig, data: DataSpec) -> None:
        super().__init__()
        self.cameras, self.size = config.views(data), (config.side, config.side)
        values = len(self.cameras) * config.side**2 * 3
        self.encoder, self.decoder = (
            nn.Linear(values, config.width),
            nn.Linear(config.width, values),
        )

    def encode(self, views: Views) -> Tensor:
        return torch.tanh(self.encoder(self._thumbnails(views)))

    def sample(self, code: Tensor, noise: Noise) -> Latent:
        return Latent(code.float(), code.float())  # the cache gives it back as fp16

    def decode(self, z: Tensor) -> Views:
        thumbnails = self.decoder(z).reshape(-1, len(self.cameras), *self.size, 3)
        return {
            name: resized(thumbnails[:, i], size).reshape(*z.shape[:2], *size, 3)
            for i, (name, size) in enumerate(self.cameras.items())
        }

    def losses(self, views: Views, latent: Latent) -> Losses:
        error = mse_loss(self.decoder(latent.z).float(), self._thumbnails(views))
        return Losses(error, {"reconstruction": error})

    def _thumbnails(self, views: Views) -> Tensor:
        """(B, T, 1, values)"""
        small = [resized(to_signed(views[name].flatten(0, 1)), self.size) for name in self.cameras]
        return torch.stack(small, dim=1).reshape(*views[next(iter(self.cameras))].shape[:2], 1, -1)
