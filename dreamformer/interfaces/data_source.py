from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dreamformer_schemas.data import ACTION, DataIndex, DataSpec
from dreamformer_schemas.store import Finding

Frames = dict[str, NDArray[Any]]  # field -> (T, ...)


class Field(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def empty(self, *counts: int) -> NDArray[Any]:
        return np.empty((*counts, *self.shape), self.dtype)


def fields_of(spec: DataSpec) -> dict[str, Field]:
    widths = spec.vectors | {ACTION: spec.action_size}
    images = {name: Field(np.dtype("u1"), (*size, 3)) for name, size in spec.cameras.items()}
    return images | {name: Field(np.dtype("<f4"), (width,)) for name, width in widths.items()}


class DataSource(ABC):
    """Play data. A data format builds one as `target(config, path)`.

    A source is picklable, and several threads may read it at once.
    """

    index: DataIndex
    frame_rate: float = 30
    """Frames a second."""
    findings: Sequence[Finding] = ()
    """What opening showed to be wrong. `open_data` refuses a fault; `data info` lists them all."""
    needs_import = False
    """Whether it is too slow to draw windows from. A run then imports it, and knows it again by
    its fingerprint, which must not fail on a damaged episode."""
    states_kinds = True
    """If not, the spec gives at most their names, and the kinds are worked out from the data."""
    quick_vectors = False
    """Whether all its actions and vector fields can be read in a few seconds."""
    indexed: frozenset[str] = frozenset()
    """The fields of which `take` is one index, and so quicker than reading window by window."""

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

    def stream(self, start: int, stop: int, fields: Sequence[str], step: int) -> Iterator[Frames]:
        """`read`, `step` frames at a time. Worth overriding where seeking is slow."""
        for first in range(start, stop, step):
            yield self.read(first, min(first + step, stop), fields)

    def take(self, frames: NDArray[np.int64], field: str) -> NDArray[Any]:
        """One field of these frames, in their shape. Worth overriding where that is one index."""
        rows = [self.read(frame, frame + 1, [field])[field] for frame in frames.flatten().tolist()]
        return np.concatenate(rows).reshape(*frames.shape, *rows[0].shape[1:])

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

    @classmethod
    def review(cls, data: "DataSource") -> list[Finding]:
        """What a sample shows of those checks, in a few seconds. Every start of training asks.

        `data` is of this class, or is any source whose simulator has this format's name.
        """
        return []
