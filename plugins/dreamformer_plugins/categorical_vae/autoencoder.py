"""DreamerV2's encoder and decoder, for a sequence model that holds the posterior."""

from torch import Tensor

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent, Views
from dreamformer.nn.noise import Noise
from dreamformer_plugins.categorical_vae.config import AutoencoderConfig
from dreamformer_plugins.categorical_vae.views import ViewsTokenizer
from dreamformer_schemas.data import DataSpec


class Autoencoder(ViewsTokenizer):
    def __init__(self, config: AutoencoderConfig, data: DataSpec) -> None:
        super().__init__(config, data, None)
        self.config = config

    def sample(self, code: Tensor, noise: Noise) -> Latent:
        return Latent(code, noise.uniform(code.shape))

    def losses(self, views: Views, latent: Latent) -> Losses:
        error = self.reconstruction(views, latent)
        return Losses(self.config.reconstruction_weight * error, {"reconstruction": error})
