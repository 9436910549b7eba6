from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import pad


class LanguageEncoder(ABC):
    """A frozen sentence encoder. Built as `target(config)`."""

    @abstractmethod
    def embed(self, sentences: Sequence[str]) -> Tensor:
        """(sentences, width), fp32, on the CPU."""

    def tokens(self, sentences: Sequence[str], count: int) -> Tensor:
        """(sentences, count, width), padded with zeros. By default, the embedding alone."""
        return pad(self.embed(sentences).unsqueeze(1), (0, 0, 0, count - 1))

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the model, the same wherever a copy lies."""
