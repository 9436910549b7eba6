"""Windows of consecutive frames. None crosses the end of an episode."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataIndex, Subset

Integers = NDArray[np.int64]


class NoWindows(UserError):
    """The data has no window of the kind that training needs."""


class Spans:
    """Ranges of frames to draw windows from: whole episodes, or the labels inside them."""

    def __init__(self, starts: Integers, stops: Integers, episode_starts: Integers) -> None:
        self.starts, self.stops, self.episode_starts = starts, stops, episode_starts

    @classmethod
    def of_episodes(cls, index: DataIndex, subset: Subset) -> "Spans":
        ranges = [(e.start, e.stop) for e in index.episodes if e.subset == subset]
        starts, stops = np.array(ranges, dtype=np.int64).reshape(-1, 2).T
        return cls(starts, stops, starts)

    @classmethod
    def of_labels(
        cls, index: DataIndex, subset: Subset, trim: int = 0
    ) -> tuple["Spans", list[str]]:
        """The spans without their last `trim` frames, and the sentence of each."""
        firsts = np.array([episode.start for episode in index.episodes], dtype=np.int64)
        owners = np.searchsorted(firsts, [label.start for label in index.labels], "right") - 1
        pairs = ((label, index.episodes[i]) for label, i in zip(index.labels, owners, strict=True))
        kept = [(label, episode) for label, episode in pairs if episode.subset == subset]
        ranges = [(label.start, min(label.stop, e.stop) - trim, e.start) for label, e in kept]
        spans = cls(*np.array(ranges, dtype=np.int64).reshape(-1, 3).T)
        return spans, [label.text for label, _ in kept]

    def count(self, length: int, context: int = 0) -> int:
        return int(self._room(length, context)[1].sum())

    def draw(
        self, rng: np.random.Generator, windows: int, length: int, context: int = 0
    ) -> tuple[Integers, Integers]:
        """The span and the first frame of windows drawn uniformly from all that there are.

        The `context` frames before a window may lie outside its span, but not outside its episode.
        """
        firsts, counts = self._room(length, context)
        ends = counts.cumsum()
        drawn = rng.integers(ends[-1], size=windows)
        spans = np.searchsorted(ends, drawn, "right")
        return spans, firsts[spans] + drawn - (ends - counts)[spans]

    def _room(self, length: int, context: int) -> tuple[Integers, Integers]:
        firsts = np.maximum(self.starts, self.episode_starts + context)
        return firsts, np.maximum(self.stops - length + 1 - firsts, 0)


def read_windows(data: DataSource, starts: Integers, length: int, fields: Sequence[str]) -> Frames:
    """field -> (B, length, ...)"""
    known = data.layout()
    batch = {field: known[field].empty(len(starts), length) for field in fields}
    for row, start in enumerate(starts.tolist()):
        data.read_into(start, start + length, {field: batch[field][row] for field in fields})
    return batch
