"""What evaluation needs of the training data: a few frames with their states, against which a
simulator's renderer is checked, and the commonest sentences."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dreamformer.data.layout import labels_by_episode
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.runtime.arrays import read_arrays, write_arrays
from dreamformer_schemas.data import DataIndex, DataSpec, Episode
from dreamformer_schemas.results import ReferenceHeader

FRAMES = 8
SENTENCES = 8


def keep_reference(data: DataSource, episodes: Sequence[Episode], path: Path) -> None:
    """From across these episodes. Of data with no states, no frames are kept."""
    spec = data.index.spec
    arrays, scenes = _frames(data, episodes) if has_states(spec) else ({}, ())
    header = ReferenceHeader(
        cameras=tuple(name for name in spec.cameras if name in arrays),
        scenes=scenes,
        sentences=_commonest(data.index, set(episodes)),
    )
    write_arrays(path, arrays, header)


def kept_sentences(path: Path) -> tuple[str, ...]:
    return read_arrays(path, ReferenceHeader)[1].sentences if path.exists() else ()


def _frames(data: DataSource, episodes: Sequence[Episode]) -> tuple[Frames, tuple[str | None, ...]]:
    ends = np.cumsum([episode.stop - episode.start for episode in episodes])
    fields = [*data.index.spec.cameras, *data.index.spec.vectors]
    frames, scenes = [], []
    for position in np.unique((2 * np.arange(FRAMES) + 1) * ends[-1] // (2 * FRAMES)):
        which = int(np.searchsorted(ends, position, side="right"))
        frame = episodes[which].stop - int(ends[which] - position)
        frames.append(data.read(frame, frame + 1, fields))
        scenes.append(episodes[which].scene)
    return {name: np.concatenate([each[name] for each in frames]) for name in fields}, (*scenes,)


def _commonest(index: DataIndex, episodes: set[Episode]) -> tuple[str, ...]:
    labelled = zip(index.episodes, labels_by_episode(index), strict=True)
    counts = Counter(label.text for each, its in labelled if each in episodes for label in its)
    return tuple(text for text, _ in counts.most_common(SENTENCES))


def has_states(spec: DataSpec) -> bool:
    return bool(spec.vectors and spec.cameras)
