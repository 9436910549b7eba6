"""Does the simulator draw what the policy was trained on?

A policy that is shown other images than it learned from scores low with no error. So training
keeps a few frames with their states, and evaluation renders those states again and compares.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from dreamformer.evaluation.arrays import read_arrays, write_arrays
from dreamformer.evaluation.chain import Arena
from dreamformer.images import resize
from dreamformer.interfaces.data_source import DataSource
from dreamformer.run import Run
from dreamformer.workers import run_jobs
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Episode, Origin
from dreamformer_schemas.results import ReferenceHeader

FRAMES = 8
LIMIT = 8  # of 255; docs/evaluation.md has the measurements on either side


def keep_reference(data: DataSource, episodes: Sequence[Episode], path: Path) -> None:
    """Store a few frames from across these episodes. Data with no states leaves no file."""
    spec = data.index.spec
    if not _has_states(spec):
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


def _has_states(spec: DataSpec) -> bool:
    return bool(spec.vectors and spec.cameras)


def rendering_error(arena: Arena, path: Path) -> float | None:
    """How far the kept frames are from their states rendered again, in grey levels of 255.

    A reset cannot restore a moving arm exactly, which spoils single frames of a camera on the
    hand, whereas another renderer changes every frame. So this is the lower quartile of the
    frames' mean absolute errors, for the worst camera. None if a state is lacking.
    """
    benchmark = arena.benchmark
    arrays, header = read_arrays(path, ReferenceHeader)
    if not set(benchmark.spec.vectors) <= set(arrays):
        return None
    errors = np.full((len(header.scenes), len(header.cameras)), np.inf)
    for scene in benchmark.scenes:
        rows = [
            row
            for row, known in enumerate(header.scenes)
            if known == scene or known not in benchmark.scenes
        ]
        if not rows:
            continue
        with closing(benchmark.simulator(scene, arena.renderer)) as simulator:
            for row in rows:
                simulator.reset({name: arrays[name][row] for name in benchmark.spec.vectors})
                seen = simulator.observe(arena.cameras)
                for column, name in enumerate(header.cameras):
                    kept = arrays[name][row]
                    error = np.abs(resize(seen[name], kept.shape[:2]) - kept.astype(float)).mean()
                    errors[row, column] = min(errors[row, column], error)
    return round(float(np.quantile(errors, 0.25, axis=0).max()), 2)


def measure_renderer(arena: Arena, run: Run | None) -> float | None:
    """The error on a run's kept frames, from a worker, since a renderer can take a process down."""
    arena.benchmark.check_renderer(arena.renderer)
    if run is None or not _has_states(run.trained("agent").data.spec):
        return None
    if not (path := run.reference("agent")).exists():
        raise UserError(
            f"{path} is missing, so the renderer cannot be checked. `dreamformer train agent --run "
            f"{run.path}` writes it again, and trains a finished agent no further."
        )
    [(_, error)] = run_jobs(lambda: partial(rendering_error, arena), [path])
    return error


def judge_renderer(
    arena: Arena, run: Run | None, error: float | None, allow_mismatch: bool
) -> tuple[str, ...]:
    """Refuse a mismatch, or give it as a reason. Without a measurement, names are compared."""
    origin = run.trained("agent").data.origin if run else Origin()
    used = f"the {arena.name} simulator's {arena.renderer} renderer"
    made_alike = (origin.simulator, origin.renderer) == (arena.name, arena.renderer)
    if error is not None:
        if error <= LIMIT:
            return ()
        reason = f"{used} is {error:.1f} of 255 from the training images, and the limit is {LIMIT}"
    elif origin.renderer is None or made_alike:
        return (f"nothing shows that {used} matches the policy's training images",)
    else:
        reason = f"{used} did not make the training images"
    if allow_mismatch:
        return (reason,)
    if origin.simulator and origin.renderer and not made_alike:
        remedy = f"Use --sim {origin.simulator} --renderer {origin.renderer}, as the data did"
    else:
        remedy = (
            f"Use the --sim and --renderer ({', '.join(arena.benchmark.renderers)}) that made them"
        )
    raise UserError(
        f"Renderer mismatch: {reason}. The policy would score too low. {remedy}, or add "
        "--allow-renderer-mismatch for a score that is not standard."
    )
