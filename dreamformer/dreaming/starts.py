"""Labels as places for a dream to start from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dreamformer.data.layout import episode_of
from dreamformer.data.windows import Integers
from dreamformer_schemas.data import DataIndex, Label, Subset


def spread_labels(index: DataIndex, subset: Subset, most: int) -> list[Label]:
    """Up to `most` of the subset's labels that have two frames or more, spread evenly."""
    labels = [
        label
        for label in index.labels
        if index.episodes[episode_of(index, label.start, label.stop)].subset == subset
        and label.stop - label.start > 1
    ]
    places = np.linspace(0, len(labels) - 1, min(most, len(labels))).round().astype(int)
    return [labels[place] for place in places]


@dataclass(frozen=True)
class Starts:
    """Some frames, before each of which its episode has `context - 1` more."""

    rows: list[int]  # their places among all the frames that were grouped
    frames: Integers
    context: int


def in_batches(
    index: DataIndex, frames: Sequence[int], context: int, size: int
) -> Iterator[Starts]:
    """Near the start of an episode a frame has less than `context`."""
    groups = defaultdict(list)
    for row, frame in enumerate(frames):
        before = frame - index.episodes[episode_of(index, frame, frame + 1)].start
        groups[min(context, before + 1)].append(row)
    for known, rows in groups.items():
        for first in range(0, len(rows), size):
            some = rows[first : first + size]
            yield Starts(some, np.array([frames[row] for row in some]), known)
