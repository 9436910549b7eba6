from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor


class LanguageEncoder(ABC):
    """A frozen sentence encoder. Built as `target(config)`."""

    @abstractmethod
    def embed(self, sentences: Sequence[str]) -> Tensor:
        """(sentences, width), fp32, on the CPU."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the model, the same wherever a copy lies."""
