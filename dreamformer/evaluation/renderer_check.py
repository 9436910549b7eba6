"""Does the simulator draw what the policy was trained on?

A policy that is shown other images than it learned from scores low with no error. So training
keeps a few frames with their states, and evaluation renders those states again and compares.
"""

from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dreamformer.evaluation.environment import Environment
from dreamformer.evaluation.protocol import RESTATE
from dreamformer.evaluation.provenance import Training
from dreamformer.interfaces.benchmark import Benchmark
from dreamformer.runtime.arrays import read_arrays
from dreamformer.runtime.images import resize
from dreamformer.runtime.workers import run_jobs
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Origin
from dreamformer_schemas.results import ReferenceHeader


def rendering_error(env: Environment, path: Path, stated: str | None = None) -> float | None:
    """How far the kept frames are from their states rendered again, in grey levels of 255.

    A reset cannot restore a moving arm exactly, which spoils single frames of a camera on the
    hand, whereas another renderer changes every frame. So this is the lower quartile of the
    frames' mean absolute errors, for the worst camera. None if a state is lacking.

    `stated` has the scenes that frames of unknown scene are said to be from. A frame that is
    plainly from another is refused.
    """
    benchmark = env.benchmark
    arrays, header = read_arrays(path, ReferenceHeader)
    if not (benchmark.state_fields and set(benchmark.state_fields) <= set(arrays)):
        return None
    errors = np.full((len(header.scenes), len(benchmark.scenes), len(header.cameras)), np.inf)
    for place, scene in enumerate(benchmark.scenes):
        rows = [
            row
            for row, known in enumerate(header.scenes)
            if known == scene or known not in benchmark.scenes
        ]
        if not rows:
            continue
        with closing(benchmark.simulator(scene, env.renderer)) as simulator:
            for row in rows:
                simulator.reset({name: arrays[name][row] for name in benchmark.state_fields})
                seen = simulator.observe(env.cameras)
                for column, name in enumerate(header.cameras):
                    kept = arrays[name][row]
                    error = np.abs(resize(seen[name], kept.shape[:2]) - kept.astype(float)).mean()
                    errors[row, place, column] = error
    if stated:
        unknown = [known is None for known in header.scenes]
        _check_statement(errors[unknown].mean(2), benchmark, stated)
    return round(float(np.quantile(errors.min(1), 0.25, axis=0).max()), 2)


def _check_statement(errors: NDArray[np.float64], benchmark: Benchmark, stated: str) -> None:
    """`errors` is (frames, scenes). Under another renderer no scene matches, and nothing shows."""
    best, scenes, limit = errors.min(1), benchmark.scenes, benchmark.renderer_tolerance
    as_stated = errors.min(1, where=[scene in stated for scene in scenes], initial=np.inf)
    plain = (best <= limit) & (as_stated > best + limit)
    if others := sorted({scenes[place] for place in errors[plain].argmin(1)}):
        raise UserError(
            f"The training frames were stated to be of scenes {stated}, but {plain.sum()} of the "
            f"{len(errors)} that the run keeps show {', '.join(others)}. To correct the scenes, "
            f"{RESTATE}. If the run has a --split, give the one that then fits too."
        )


def measure_renderer(env: Environment, training: Training | None) -> float | None:
    """The error on the kept frames, from a worker, since a renderer can take a process down."""
    env.benchmark.check_renderer(env.renderer)
    if not (training and training.references):
        return None
    for stage, path in training.references.items():
        if not path.exists():
            raise UserError(
                f"{path} is missing, so the renderer cannot be checked. `dreamformer train {stage} "
                f"--run {path.parents[1]}` writes it again, and trains a finished stage no further."
            )
    jobs = {
        stage: (path, training.data[stage].stated_scenes)
        for stage, path in training.references.items()
    }
    errors = dict(run_jobs(lambda: lambda stage: rendering_error(env, *jobs[stage]), jobs, 1))
    return errors.get("agent")


def renderer_departures(
    env: Environment, training: Training | None, error: float | None, allow_mismatch: bool
) -> tuple[str, ...]:
    """Refuse a mismatch, or give it as a reason. Without a measurement, names are compared."""
    origin = training.agent.origin if training else Origin()
    used = f"the {env.name} simulator's {env.renderer} renderer"
    limit = env.benchmark.renderer_tolerance
    made_alike = (origin.simulator, origin.renderer) == (env.name, env.renderer)
    if error is not None:
        if error <= limit:
            return ()
        reason = f"{used} is {error:.1f} of 255 from the training images"
        reason += f", and the limit is {limit:g}"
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
            f"Use the --sim and --renderer ({', '.join(env.benchmark.renderers)}) that made them"
        )
    raise UserError(
        f"Renderer mismatch: {reason}. The policy would score too low. {remedy}, or add "
        "--allow-renderer-mismatch for a score that is not standard."
    )
