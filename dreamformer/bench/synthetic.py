"""Stand-ins for data and language, so that the benchmarks need no simulator and no network."""

from pathlib import Path

import numpy as np

from dreamformer.data.sources import open_data
from dreamformer.data.writer import new_store
from dreamformer.interfaces.data_source import DataSource, Frames, fields_of
from dreamformer_schemas.data import DataSpec, Label, Origin

TILE, GRAIN = 8, 2  # flat patches with a little noise: they deflate about as rendered frames do


def random_frames(spec: DataSpec, count: int) -> Frames:
    rng = np.random.default_rng(0)
    frames: Frames = {}
    for name, field in fields_of(spec).items():
        if name in spec.cameras:
            height, width = spec.cameras[name]
            tiles = (count, height // TILE + 1, width // TILE + 1, 3)
            flat = rng.integers(250, size=tiles, dtype=np.uint8).repeat(TILE, 1).repeat(TILE, 2)
            grain = rng.integers(GRAIN, size=(count, height, width, 1), dtype=np.uint8)
            frames[name] = flat[:, :height, :width] + grain
        else:
            frames[name] = np.sign(rng.uniform(-1, 1, (count, *field.shape))).astype(np.float32)
    return frames


def random_store(path: Path, spec: DataSpec, frames: int, episodes: int = 1) -> DataSource:
    episode = random_frames(spec, frames)
    with new_store(path, spec, Origin()) as store:
        for number in range(episodes):
            store.add(episode, [Label(start=0, stop=frames, text=f"sentence {number}")])
    return open_data([path])
