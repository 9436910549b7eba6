"""A few training frames with their states, against which a simulator's renderer is checked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dreamformer.interfaces.data_source import DataSource
from dreamformer.runtime.arrays import write_arrays
from dreamformer_schemas.data import DataSpec, Episode
from dreamformer_schemas.results import ReferenceHeader

FRAMES = 8


def keep_reference(data: DataSource, episodes: Sequence[Episode], path: Path) -> None:
    """Store a few frames from across these episodes. Data with no states leaves no file."""
    spec = data.index.spec
    if not has_states(spec):
        return
    ends = np.cumsum([episode.stop - episode.start for episode in episodes])
    fields = [*spec.cameras, *spec.vectors]
    frames, scenes = [], []
    for position in np.unique((2 * np.arange(FRAMES) + 1) * ends[-1] // (2 * FRAMES)):
        which = int(np.searchsorted(ends, position, side="right"))
        frame = episodes[which].stop - int(ends[which] - position)
        frames.append(data.read(frame, frame + 1, fields))
        scenes.append(episodes[which].scene)
    arrays = {name: np.concatenate([frame[name] for frame in frames]) for name in fields}
    write_arrays(path, arrays, ReferenceHeader(cameras=tuple(spec.cameras), scenes=tuple(scenes)))


def has_states(spec: DataSpec) -> bool:
    return bool(spec.vectors and spec.cameras)
