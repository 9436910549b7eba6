from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor, nn

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Views
from dreamformer.nn.noise import Noise


class VideoDecoder(nn.Module, ABC):
    """Decodes whole clips in the tokenizer's place. Built as `target(config, latent, cameras)`."""

    def follow(self, decode: Callable[[Tensor], Views]) -> None:
        """Offers it the tokenizer's own `decode`, before any other call."""

    @abstractmethod
    def losses(self, views: Views, z: Tensor, noise: Noise) -> Losses:
        """On uint8 clips of the config's `frames`, and their latents (B, T, N, width)."""

    @abstractmethod
    def decode(self, z: Tensor, noise: Noise) -> Views:
        """(B, T, N, width), for any T -> views in [-1, 1]."""

    @abstractmethod
    def interpolate(self, views: Views, noise: Noise) -> Views:
        """T frames in [-1, 1] -> 2T - 1, with a new one between each and the next."""

    def has_learnt(self) -> bool:
        """Until it has, the tokenizer decodes."""
        return True

    def after_update(self) -> None:
        """Called after each update that it has learnt from."""
