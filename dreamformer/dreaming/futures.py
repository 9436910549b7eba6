"""Each clip's dreams, and the control under another clip's prompt."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dreamformer.data.windows import read_windows
from dreamformer.dreaming.clips import Clips
from dreamformer.dreaming.settings import LONGEST, DreamSettings
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.runtime.progress import progress
from dreamformer_schemas.data import ACTION

SHUFFLED = "shuffled"

Futures = dict[int | str, Frames]  # the dreams by number, and SHUFFLED; each (clips, T, ..)


Dream = Callable[[Frames, int, Sequence[str], int], Frames]  # frames, context, sentences, seed


def futures_of(
    dream: Dream,
    settings: DreamSettings,
    source: DataSource,
    fields: Sequence[str],
    clips: Clips,
    context: int,
    length: int,
) -> Iterator[tuple[Frames, Futures]]:
    """The truth and its futures, a few clips at a time. They share their random numbers."""
    rivals = clips.rivals() if settings.acted or settings.labels else []
    count, size, ahead = len(clips.starts), max(1, LONGEST // length), max(context - 1, 0)

    def sentences(rows: Sequence[int], number: int = 0) -> list[str]:
        typed = settings.texts[number] if settings.texts else ""
        return [clips.labels[row].text if clips.labels else typed for row in rows]

    with progress("Dreaming", count, visible=count > size) as report:
        for start in range(0, count, size):
            rows, seed = range(start, min(start + size, count)), settings.seed + start
            truth = read_windows(source, clips.starts[rows], length, [*fields, ACTION])
            futures: Futures = {
                number: dream(truth, context, sentences(rows, number), seed)
                for number in range(len(settings.texts) or 1)
            }
            if others := rivals[start : rows.stop]:
                actions = read_windows(source, clips.starts[others], length, [ACTION])[ACTION]
                actions = np.hstack([truth[ACTION][:, :ahead], actions[:, ahead:]])
                futures[SHUFFLED] = dream(
                    truth | {ACTION: actions}, context, sentences(others), seed
                )
            yield truth, futures
            report(rows.stop)
