from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from dreamformer.data.layout import Field, fields_of
from dreamformer_schemas.data import DataIndex
from dreamformer_schemas.store import Finding

Frames = dict[str, NDArray[Any]]  # field -> (T, ...)


class DataSource(ABC):
    """Play data. A data format builds one as `target(config, path)`.

    A source is picklable, and several threads may read it at once.
    """

    index: DataIndex
    frame_rate: float = 30
    """Frames a second."""
    findings: Sequence[Finding] = ()
    """What opening showed to be wrong. `open_data` refuses a fault; `data info` lists them all."""

    @abstractmethod
    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        """These fields of frames `start` to `stop - 1`, which lie in one episode.

        The arrays are the caller's own. A frame that cannot be read raises `UserError`.
        """

    def layout(self) -> dict[str, Field]:
        """The type and shape of each field that can be read."""
        return fields_of(self.index.spec)

    def read_into(self, start: int, stop: int, out: Frames) -> None:
        """`read`, into arrays that exist. Worth overriding where that saves a copy."""
        for name, values in self.read(start, stop, list(out)).items():
            out[name][:] = values

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the content, the same wherever a copy lies."""

    def describe(self, start: int, stop: int) -> str:
        """These frames of one episode, as the user would find them on disk."""
        return f"frames {start}-{stop - 1}"

    def check(self, episode: int, vectors: Frames) -> list[Finding]:
        """The format's own slow checks of one episode, for `data info` and `data import`.

        `vectors` has all its actions and vector fields, with NaN for frames that cannot be read.
        """
        return []
