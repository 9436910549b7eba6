"""Episodes of other sources, in a new order."""

from abc import ABC
from collections.abc import Sequence

from dreamformer.data.layout import episode_of, labels_by_episode, shifted
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer_schemas.data import Episode, Label


class Rearranged(DataSource, ABC):
    """The numbered episodes of each source, one after another, with their labels."""

    def __init__(self, chosen: Sequence[tuple[DataSource, Sequence[int]]]) -> None:
        self._places: list[tuple[DataSource, int]] = []  # each episode's source, and how far back
        episodes: list[Episode] = []
        labels: list[Label] = []
        for source, numbers in chosen:
            own_labels = labels_by_episode(source.index)
            for number in numbers:
                episode, start = source.index.episodes[number], episodes[-1].stop if episodes else 0
                stop = start + episode.stop - episode.start
                episodes.append(episode.model_copy(update={"start": start, "stop": stop}))
                labels += shifted(own_labels[number], start)
                self._places.append((source, episode.start - start))
        first = chosen[0][0]
        self.frame_rate = first.frame_rate
        self.quick_vectors = all(source.quick_vectors for source, _ in chosen)
        self.index = first.index.model_copy(
            update={"episodes": tuple(episodes), "labels": tuple(labels)}
        )

    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        source, shift = self._places[episode_of(self.index, start, stop)]
        return source.read(start + shift, stop + shift, fields)

    def describe(self, start: int, stop: int) -> str:
        source, shift = self._places[episode_of(self.index, start, stop)]
        return source.describe(start + shift, stop + shift)

    def read_into(self, start: int, stop: int, out: Frames) -> None:
        source, shift = self._places[episode_of(self.index, start, stop)]
        source.read_into(start + shift, stop + shift, out)
