"""Training windows from the store, against one compressed file for each frame."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dreamformer.bench.synthetic import random_store
from dreamformer.bench.timing import compare, measure
from dreamformer.data.windows import Spans, read_windows
from dreamformer.interfaces.data_source import DataSource
from dreamformer.training.memory import reuse_freed_memory
from dreamformer_schemas.bench import Speedup
from dreamformer_schemas.data import ACTION

WINDOWS = 4


def data_read(data: DataSource, length: int, scratch: Path, repeats: int) -> Speedup:
    spec, frames = data.index.spec, data.index.frames
    fields, rng = [*spec.cameras, ACTION], np.random.default_rng(0)
    values = data.read(0, frames, fields)
    for number in range(frames):
        frame: dict[str, Any] = {name: values[name][number] for name in fields}
        np.savez_compressed(scratch / f"{number}.npz", **frame)

    def starts(source: DataSource) -> Any:
        return Spans.of_episodes(source.index, "training").draw(rng, WINDOWS, length)[1]

    def from_files() -> Any:
        numbers = (starts(data)[:, None] + np.arange(length)).flatten()
        read = [dict(np.load(scratch / f"{number}.npz")) for number in numbers]
        return {name: np.stack([frame[name] for frame in read]) for name in fields}

    def from_store(source: DataSource) -> Callable[[], Any]:
        return lambda: read_windows(source, starts(source), length, fields)

    baseline = measure(from_files, repeats)
    reuse_freed_memory()
    ours = measure(from_store(data), 10 * repeats)
    larger = random_store(scratch / "larger", spec, frames, episodes=10)
    figures = {"peak_mb_at_10x_frames": measure(from_store(larger), 10 * repeats).peak_mb or 0}
    setting = f"{WINDOWS} windows of {length} frames, from the page cache"
    return compare(setting, ours, baseline, figures=figures)
