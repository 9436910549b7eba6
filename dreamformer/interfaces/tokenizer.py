from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn

from dreamformer.interfaces.losses import Losses
from dreamformer.nn.noise import Noise

Views = dict[str, Tensor]  # camera -> (B, T, height, width, 3); a vector field -> (B, T, width)


@dataclass(frozen=True)
class Latent:
    """Of an embedding, z is uniform numbers, from which the sequence model draws its own z.

    With a vocabulary, the code is integer ids (B, T, N, 1), and z has the vector of each.
    """

    code: Tensor  # (B, T, N, width): the encoder's output, which the latent cache keeps
    z: Tensor  # (B, T, N, width): one draw from it
    real: Tensor | None = None  # (B, T): false where a short episode is padded, standing still


class Tokenizer(nn.Module, ABC):
    """Turns each frame, on its own, into a latent. Built as `target(config, data_spec)`."""

    @abstractmethod
    def encode(self, views: Views) -> Tensor:
        """The config's `fields` -> code. A categorical latent's code is its log-probabilities."""

    @abstractmethod
    def sample(self, code: Tensor, noise: Noise) -> Latent: ...

    def decode(self, z: Tensor) -> Views:
        """(B, T, N, width) -> views in [-1, 1]. Needed only if its config `decodes`."""
        raise NotImplementedError

    def points(self, z: Tensor) -> Tensor:
        """The values (B, T, ..) of a latent's `points` -> (B, T, views, points, width).

        Each is in about [-1, 1], and means the same for every point of a view.
        """
        raise NotImplementedError

    def losses(self, views: Views, latent: Latent) -> Losses:
        """A frozen tokenizer, none of whose weights requires a gradient, has none."""
        return Losses(latent.z.new_zeros(()), {})

    def learn(self, views: Views, noise: Noise) -> Losses:
        """Its losses when it learns alone."""
        return self.losses(views, self.sample(self.encode(views), noise))

    def frozen_part(self) -> "Tokenizer | None":
        """If its config has a `frozen_part`: the first layers, which never learn.

        Training caches their code. `encode` may then find it among its views, under `CODE`.
        """
        return None

    def adversary(self) -> nn.Module | None:
        """A submodule that learns against the rest, with an optimiser of its own."""
        return None

    def initialise(self, views: Views) -> None:
        """Given some training frames, before its first update."""

    def calibrate(self, views: Views) -> None:
        """Given some training frames, after a phase in which it has learnt alone."""
