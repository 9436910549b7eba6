"""A few stretches of a run's data, as a store, for an export to dream from."""

from contextlib import suppress
from pathlib import Path

from dreamformer.data.episode_files import NewEpisode, write_episode
from dreamformer.data.layout import episode_of
from dreamformer.data.store import episode_folder
from dreamformer.data.store_folder import finish
from dreamformer.dreaming.clips import anywhere, at_labels
from dreamformer.interfaces.data_source import DataSource, fields_of
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataIndex
from dreamformer_schemas.store import StorePlan

MOST = 64
FRAMES = 96  # a dream's 64, and room to choose among them
LEAD_IN = 9  # a dream's context before a label


def write_clips(data: DataSource, count: int, folder: Path) -> int:
    """Up to `count`, held out if any are. Gives their number."""
    index, spans = data.index, _spans(data.index, count)
    for number, (start, stop) in enumerate(spans):
        episode = index.episodes[episode_of(index, start, stop)]
        labels = [
            each.model_copy(
                update={
                    "start": max(each.start, start) - start,
                    "stop": min(each.stop, stop) - start,
                }
            )
            for each in index.labels
            if each.start < stop and start < each.stop
        ]
        frames = data.read(start, stop, list(fields_of(index.spec)))
        assert episode.subset != "unused"
        clip = NewEpisode([frames], labels, episode.subset, episode.scene, attempt=episode.attempt)
        episode_folder(folder, number).mkdir(parents=True)
        write_episode(episode_folder(folder, number), index.spec, clip, f"Clip {number}")
    plan = StorePlan(spec=index.spec, origin=index.origin, frame_rate=data.frame_rate)
    finish(folder, plan, len(spans))
    return len(spans)


def _spans(index: DataIndex, count: int) -> list[tuple[int, int]]:
    """They begin shortly before labels where that is possible, so that `dream --labels` works."""
    usable = [each for each in index.episodes if each.subset == "validation"] or [
        each for each in index.episodes if each.subset == "training"
    ]
    length = min(FRAMES, max(each.stop - each.start for each in usable))
    clips = anywhere(index, 4 * count, length, seed=0)
    starts = clips.starts.tolist()
    with suppress(UserError):
        labelled = at_labels(index, 4 * count, LEAD_IN, 1, seed=0)
        starts = labelled.starts.tolist() * (labelled.held_out == clips.held_out) + starts
    spans: list[tuple[int, int]] = []
    for first in [*starts, *(each.start for each in usable)]:
        episode = index.episodes[episode_of(index, first, first + 1)]
        start = max(episode.start, min(first, episode.stop - length))
        stop = min(start + length, episode.stop)
        if len(spans) < count and all(stop <= a or b <= start for a, b in spans):
            spans.append((start, stop))
    return sorted(spans)
