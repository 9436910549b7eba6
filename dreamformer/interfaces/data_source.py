from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from dreamformer_schemas.data import DataIndex

Frames = dict[str, NDArray[Any]]  # field -> (T, ...)


class DataSource(ABC):
    """Play data. A data format builds one as `target(config, path)`."""

    index: DataIndex

    @abstractmethod
    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        """These fields of frames `start` to `stop - 1`, which lie in one episode."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the content, the same wherever a copy lies."""
