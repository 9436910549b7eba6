"""Windows of consecutive frames. None crosses the end of an episode."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dreamformer.data.scaling import standing_still
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataIndex, Subset

Integers = NDArray[np.int64]


REAL = "window/real"  # no field of the data can have this name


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
        """The spans, and their sentences. A span loses its last `trim` frames, but keeps two."""
        firsts = np.array([episode.start for episode in index.episodes], dtype=np.int64)
        owners = np.searchsorted(firsts, [label.start for label in index.labels], "right") - 1
        pairs = ((label, index.episodes[i]) for label, i in zip(index.labels, owners, strict=True))
        kept = [(label, episode) for label, episode in pairs if episode.subset == subset]
        ranges = [(label.start, min(label.stop, e.stop), e.start) for label, e in kept]
        starts, stops, owners = np.array(ranges, dtype=np.int64).reshape(-1, 3).T
        spans = cls(starts, np.clip(starts + 2, stops - trim, stops), owners)
        return spans, [label.text for label, _ in kept]

    def count(self, length: int, context: int = 0, least: int | None = None) -> int:
        return int(self._room(length, context, least)[1].sum())

    def unusable(self, context: int, least: int) -> int:
        """How many spans have no window at all."""
        return int((self._room(least, context, least)[1] == 0).sum())

    def draw(
        self,
        rng: np.random.Generator,
        windows: int,
        length: int,
        context: int = 0,
        least: int | None = None,
    ) -> tuple[Integers, Integers]:
        """The span and the first frame of windows drawn uniformly from all that there are.

        The `context` frames before a window may lie outside its span, but not outside its episode.
        A span of `least` frames or more that is shorter than `length` has one window: all of it.
        """
        firsts, counts = self._room(length, context, least)
        spans, places = _draw(rng, windows, counts)
        return spans, firsts[spans] + places

    def cover(
        self, rng: np.random.Generator, windows: int, length: int
    ) -> tuple[Integers, Integers]:
        """The first frame and the length of windows that reach every frame of every span."""
        return self._covering(*_draw(rng, windows, self._weights(length)), length)

    def covering(self, length: int) -> tuple[Integers, Integers]:
        """All that `cover` draws from."""
        weights = self._weights(length)
        spans = np.arange(len(weights)).repeat(weights)
        places = np.arange(len(spans)) - (weights.cumsum() - weights)[spans]
        return self._covering(spans, places, length)

    def _weights(self, length: int) -> Integers:
        """A span with few windows counts by its frames, or it would hardly be seen."""
        sizes = self.stops - self.starts
        return np.asarray(np.maximum(sizes - length + 1, np.minimum(sizes, length)))

    def _covering(
        self, spans: Integers, places: Integers, length: int
    ) -> tuple[Integers, Integers]:
        sizes = (self.stops - self.starts)[spans]
        lengths = np.minimum(sizes, length)
        return self.starts[spans] + places % (sizes - lengths + 1), lengths

    def _room(self, length: int, context: int, least: int | None) -> tuple[Integers, Integers]:
        firsts = np.maximum(self.starts, self.episode_starts + context)
        sizes = self.stops - firsts
        return firsts, np.maximum(sizes - length + 1, sizes >= (least or length))


def _draw(rng: np.random.Generator, count: int, weights: Integers) -> tuple[Integers, Integers]:
    """Spans in proportion to their weights, and a place below the weight of each."""
    ends = weights.cumsum()
    drawn = rng.integers(ends[-1], size=count)
    spans = np.searchsorted(ends, drawn, "right")
    return spans, drawn - (ends - weights)[spans]


def read_windows(
    data: DataSource,
    starts: Integers,
    length: int,
    fields: Sequence[str],
    lengths: Integers | None = None,
) -> Frames:
    """field -> (B, length, ...). After the last of its `lengths` frames, a window stands still."""
    known = data.layout()
    lengths = np.full(len(starts), length) if lengths is None else lengths
    times, last = np.arange(length), lengths[:, None] - 1
    frames = starts[:, None] + np.minimum(times, last)
    batch = {field: data.take(frames, field) for field in fields if field in data.indexed}
    if read := {
        name: known[name].empty(len(starts), length) for name in fields if name not in batch
    }:
        for row, (start, real) in enumerate(zip(starts.tolist(), lengths.tolist(), strict=True)):
            data.read_into(start, start + real, {name: x[row, :real] for name, x in read.items()})
            if real < length:
                for values in read.values():
                    values[row, real:] = values[row, real - 1]
        batch |= read
    if ACTION in batch:  # the last frame's own action leads out of the window
        before = np.take_along_axis(batch[ACTION], (last - 1).clip(min=0)[..., None], 1)
        padding = (times >= last) & (lengths < length)[:, None]
        still = standing_still(before, data.index.spec)
        np.copyto(batch[ACTION], still, where=padding[..., None])
    return {field: batch[field] for field in fields}
