"""Validation frames that are also training frames, found without reading every picture."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.data.identity import frame_hashes
from dreamformer.data.layout import frames_at_once, labels_by_episode, runs, shifted
from dreamformer.data.restated import Restated
from dreamformer.interfaces.data_source import DataSource, Frames, fields_of
from dreamformer_schemas.data import ACTION, Episode, Label, Subset

MOST_READ = 10_000  # frames of each subset, wherever reading one is slow
VECTORS_AT_ONCE = 1 << 16
TELLING_ROWS = 16

log = logging.getLogger(__name__)


def without_leaks(data: DataSource, earlier: Sequence[DataSource] = ()) -> DataSource:
    """`data` with no validation frame that it, or an `earlier` source, also has for training.

    Those frames become unused episodes, so that the frames' numbers and the fingerprint stay.
    """
    leaked = np.zeros(0, np.int64)
    for trained in (data, *earlier):
        leaked = np.union1d(leaked, _shared(data, trained))
    if not len(leaked):
        return data
    log.warning(
        "%s validation frames are not held out, since the run trains on the same ones, first %s. "
        "They are left out of validation.",
        f"{len(leaked):,}",
        data.describe(int(leaked[0]), int(leaked[0]) + 1),
    )
    episodes: list[Episode] = []
    labels: list[Label] = []
    for episode, own in zip(data.index.episodes, labels_by_episode(data.index), strict=True):
        cuts = runs(leaked[slice(*np.searchsorted(leaked, [episode.start, episode.stop]))])
        edges = [episode.start, *(edge for cut in cuts for edge in cut), episode.stop]
        own = shifted(own, episode.start)
        for place, (start, stop) in enumerate(pairwise(edges)):
            if start < stop:
                subset = "unused" if place % 2 else episode.subset
                ends = {"start": start, "stop": stop, "failures": () if cuts else episode.failures}
                episodes.append(episode.model_copy(update=ends | {"subset": subset}))
                labels += _within(own, start, stop) if subset != "unused" else []
    # Training draws labels by their place, so those that are untouched keep their order.
    places = {label: place for place, label in enumerate(data.index.labels)}
    labels.sort(key=lambda label: places.get(label, len(places)))
    return Restated(data, episodes=tuple(episodes), labels=tuple(labels))


def _within(labels: Sequence[Label], start: int, stop: int) -> list[Label]:
    return [
        label.model_copy(update={"start": max(label.start, start), "stop": min(label.stop, stop)})
        for label in labels
        if label.start < stop and start < label.stop
    ]


@dataclass(frozen=True)
class _Side:
    source: DataSource
    frames: NDArray[np.int64]

    @classmethod
    def of(cls, source: DataSource, subset: Subset) -> "_Side":
        own = [np.arange(e.start, e.stop) for e in source.index.episodes if e.subset == subset]
        return cls(source, np.concatenate([np.zeros(0, np.int64), *own]))

    def only(self, which: Any) -> "_Side":
        return _Side(self.source, self.frames[which])

    def episodes(self) -> NDArray[np.intp]:
        starts = [episode.start for episode in self.source.index.episodes]
        return np.searchsorted(starts, self.frames, "right") - 1

    def hashes(
        self, fields: Sequence[str], hashed: Callable[[Frames], NDArray[np.uint64]], step: int
    ) -> NDArray[np.uint64]:
        numbers = self.episodes()
        parts = [
            hashed(frames)
            for own in np.split(self.frames, np.flatnonzero(np.diff(numbers)) + 1)
            for start, stop in runs(own)
            for frames in self.source.stream(start, stop, fields, step)
        ]
        return np.concatenate([np.zeros(0, np.uint64), *parts])


def _shared(data: DataSource, trained: DataSource) -> NDArray[np.int64]:
    """Frames are matched by their numbers first, and only the matches by their pictures."""
    ours, theirs = (fields_of(source.index.spec) for source in (data, trained))
    fields = sorted(name for name in ours if ours[name] == theirs.get(name))
    vectors = [name for name in fields if name not in data.index.spec.cameras]
    whole = held = _Side.of(data, "validation")
    if ACTION not in fields or not len(held.frames):
        return np.zeros(0, np.int64)
    seen, sampled = _Side.of(trained, "training"), False
    if not (data.quick_vectors and trained.quick_vectors):
        held, seen, sampled = _few(held, seen)
    first, second = (side.hashes(vectors, _number_hashes, VECTORS_AT_ONCE) for side in (held, seen))
    copied = _copied(held, first, second)
    copies, doubtful = held.frames[copied], np.isin(first, second) & ~copied
    held, seen = held.only(doubtful), seen.only(np.isin(second, first[doubtful]))
    if not sampled:
        held, seen, sampled = _few(held, seen)
    step = frames_at_once(data.index.spec)
    first, second = (side.hashes(fields, frame_hashes, step) for side in (held, seen))
    held = held.only(np.isin(first, second))
    found = _Side(data, np.union1d(copies, held.frames))
    # A sample does not show where a shared stretch ends, so its whole episode goes.
    return whole.frames[np.isin(whole.episodes(), found.episodes())] if sampled else found.frames


def _copied(held: _Side, ours: NDArray[np.uint64], theirs: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """The frames of a recording that is there twice, perhaps with its pictures encoded anew.

    Many rows of numbers that each occur just once in training do not recur by chance.
    """
    values, counts = np.unique(theirs, return_counts=True)
    episodes = held.episodes()
    singular = np.isin(ours, values[counts == 1])
    distinct = np.unique(np.c_[episodes.astype(np.uint64), ours][singular], axis=0)[:, 0]
    found = np.bincount(distinct.astype(np.intp), minlength=episodes[-1] + 1)
    copies = found >= np.maximum(TELLING_ROWS, np.bincount(episodes) / 4)
    return np.asarray(copies[episodes] & np.isin(ours, values))


def _few(held: _Side, seen: _Side) -> tuple[_Side, _Side, bool]:
    """Every k-th training frame, and runs of k validation frames: a shared run has a match.

    The last is whether any frame was left out.
    """
    k, gap = (max(1, -(-len(side.frames) // MOST_READ)) for side in (seen, held))
    numbers = held.episodes()
    places = np.arange(len(numbers)) - np.searchsorted(numbers, numbers)  # in the episode
    return held.only(places // k % gap == 0), seen.only(slice(None, None, k)), max(k, gap) > 1


def _number_hashes(frames: Frames) -> NDArray[np.uint64]:
    bits = np.hstack(list(frames.values())).view(np.uint32)
    weights = np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)
    return np.asarray(bits @ weights)
