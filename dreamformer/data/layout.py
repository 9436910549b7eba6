"""The size of a frame, and the episode that frames lie in."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.interfaces.data_source import Frames, fields_of
from dreamformer_schemas.data import DataIndex, DataSpec, Label, Subset

PIECE_BYTES = 1 << 24


def frame_bytes(spec: DataSpec) -> int:
    return sum(field.nbytes for field in fields_of(spec).values())


def frames_at_once(spec: DataSpec) -> int:
    """How many frames to hold while passing over a long episode."""
    return max(1, PIECE_BYTES // frame_bytes(spec))


def unread_vectors(spec: DataSpec, frames: int) -> Frames:
    """The action and each vector field, all NaN."""
    return {
        name: np.full((frames, *field.shape), np.nan, field.dtype)
        for name, field in fields_of(spec).items()
        if name not in spec.cameras
    }


def episode_of(index: DataIndex, start: int, stop: int) -> int:
    """The number of the episode that holds frames `start` to `stop - 1`."""
    number = bisect_right(index.episodes, start, key=lambda episode: episode.start) - 1
    if not 0 <= start < stop <= index.episodes[number].stop:
        raise IndexError(f"Frames {start} to {stop - 1} do not lie in one episode.")
    return number


def shifted(labels: Iterable[Label], by: int) -> list[Label]:
    return [x.model_copy(update={"start": x.start + by, "stop": x.stop + by}) for x in labels]


def failures_in(index: DataIndex, subset: Subset) -> list[Label]:
    """What a policy failed to do in its attempts, counting frames through the whole source."""
    episodes = (each for each in index.episodes if each.subset == subset)
    return [label for each in episodes for label in shifted(each.failures, each.start)]


def labels_by_episode(index: DataIndex) -> list[list[Label]]:
    """Each episode's labels, counting frames from its own start."""
    groups: list[list[Label]] = [[] for _ in index.episodes]
    for label in index.labels:
        groups[episode_of(index, label.start, label.stop)].append(label)
    return [shifted(group, -e.start) for group, e in zip(groups, index.episodes, strict=True)]


def covered(labels: Iterable[Label]) -> list[tuple[int, int]]:
    """The (start, stop) of each unbroken run of labelled frames."""
    spans: list[tuple[int, int]] = []
    for label in sorted(labels, key=lambda label: label.start):
        if spans and label.start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(spans[-1][1], label.stop))
        else:
            spans.append((label.start, label.stop))
    return spans


def runs(numbers: NDArray[np.integer[Any]]) -> list[tuple[int, int]]:
    """The (start, stop) of each unbroken run in ascending numbers."""
    if not len(numbers):
        return []
    lasts = np.flatnonzero(np.diff(numbers) != 1)
    starts, stops = numbers[np.r_[0, lasts + 1]], numbers[np.r_[lasts, -1]] + 1
    return list(zip(starts.tolist(), stops.tolist(), strict=True))
