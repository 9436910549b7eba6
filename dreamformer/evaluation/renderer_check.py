"""Does the simulator draw what the policy was trained on?

A policy that is shown other images than it learned from scores low with no error. So training
keeps a few frames with their states, and evaluation renders those states again and compares.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dreamformer.evaluation.arrays import read_arrays, write_arrays
from dreamformer.images import resize
from dreamformer.interfaces.benchmark import Benchmark
from dreamformer.interfaces.data_source import DataSource
from dreamformer_schemas.data import Episode, Size
from dreamformer_schemas.results import ReferenceHeader

FRAMES = 8


def keep_reference(data: DataSource, episodes: Sequence[Episode], path: Path) -> None:
    """Store a few frames from across these episodes. Data with no states leaves no file."""
    spec = data.index.spec
    if not (spec.vectors and spec.cameras):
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


def frame_errors(
    benchmark: Benchmark, renderer: str, rendered_at: Mapping[str, Size], path: Path
) -> NDArray[np.float64] | None:
    """The mean absolute error, of 255, for each kept frame and camera: (frames, cameras).

    None where the frames lack a state that the simulator needs.
    """
    arrays, header = read_arrays(path, ReferenceHeader)
    if not set(benchmark.spec.vectors) <= set(arrays):
        return None
    cameras = {name: rendered_at[name] for name in header.cameras}
    errors = np.full((len(header.scenes), len(cameras)), np.inf)
    for scene in benchmark.scenes:
        rows = [
            row
            for row, known in enumerate(header.scenes)
            if known == scene or known not in benchmark.scenes
        ]
        if not rows:
            continue
        with closing(benchmark.simulator(scene, renderer)) as simulator:
            for row in rows:
                simulator.reset({name: arrays[name][row] for name in benchmark.spec.vectors})
                seen = simulator.observe(cameras)
                for column, name in enumerate(cameras):
                    kept = arrays[name][row]
                    error = np.abs(resize(seen[name], kept.shape[:2]) - kept.astype(float)).mean()
                    errors[row, column] = min(errors[row, column], error)
    return errors
