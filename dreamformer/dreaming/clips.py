"""The clips on which a model dreams: held out, if the data has any that are."""

from dataclasses import dataclass

import numpy as np

from dreamformer.data.layout import episode_of
from dreamformer.data.windows import Integers, Spans
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataIndex, Label, Subset

SUBSETS: tuple[Subset, ...] = ("validation", "training")


@dataclass(frozen=True)
class Clips:
    starts: Integers
    held_out: bool
    labels: tuple[Label, ...] = ()  # if the clips were chosen by them

    def rivals(self) -> list[int]:
        """For each clip the next one, or if they are labelled, the next of another task."""
        count = len(self.starts)
        kinds = [label.task or label.text for label in self.labels] or list(map(str, range(count)))
        others = [
            next((j % count for j in range(i, i + count) if kinds[j % count] != kinds[i]), None)
            for i in range(count)
        ]
        return [other for other in others if other is not None]


def anywhere(index: DataIndex, count: int, length: int, seed: int) -> Clips:
    for subset in SUBSETS:
        episodes = Spans.of_episodes(index, subset)
        if choices := episodes.count(length):
            count = min(count, -(-choices // length))  # short data has nothing else to show
            _, starts = episodes.draw(np.random.default_rng(seed), count, length)
            return Clips(starts, subset == "validation")
    raise UserError(f"No episode has {length} frames. Lower --horizon.")


def at_labels(index: DataIndex, count: int, context: int, horizon: int, seed: int) -> Clips:
    """A label begins at the last frame of each clip's context, and lasts to its end."""
    for subset in SUBSETS:
        labels = [
            label
            for label in index.labels
            if (episode := index.episodes[episode_of(index, label.start, label.start + 1)]).subset
            == subset
            and episode.start <= label.start + 1 - context
            and label.start + horizon < min(label.stop, episode.stop)
        ]
        if labels:
            order = np.random.default_rng(seed).permutation(len(labels))[:count]
            chosen = tuple(labels[number] for number in order)
            starts = np.array([label.start + 1 - context for label in chosen])
            return Clips(starts, subset == "validation", chosen)
    raise UserError(
        f"No label lasts {horizon} frames past its first. Lower --horizon, or leave out --labels."
    )
