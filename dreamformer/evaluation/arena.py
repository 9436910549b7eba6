"""Choosing the simulator and renderer: those that a run's training data came from."""

from pathlib import Path

from dreamformer.data.benchmarks import open_benchmark
from dreamformer.evaluation.chain import Arena
from dreamformer.interfaces.benchmark import Benchmark
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import DataRecord


def open_arena(
    name: str | None, sim_root: Path | None, renderer: str | None, data: DataRecord | None
) -> Arena:
    """Simulator `name`, set up to draw frames as `data`, a policy's training data, was drawn."""
    name = name or (data.origin.simulator if data else None)
    if name is None:
        raise UserError("This run's training data names no simulator. Choose one with --sim.")
    benchmark = open_benchmark(name, sim_root)
    cameras = benchmark.spec.cameras
    if data:
        _check_fit(name, benchmark, data)
        cameras = data.spec.cameras | data.origin.rendered_at
        if data.origin.renderer in benchmark.renderers:
            renderer = renderer or data.origin.renderer
    renderer = renderer or benchmark.renderers[0]
    if renderer not in benchmark.renderers:
        raise UserError(
            f"The {name} simulator has no renderer {renderer!r}. "
            f"{suggest(renderer, benchmark.renderers)}"
        )
    return Arena(name, benchmark, renderer, cameras, data.origin.action_repeat if data else 1)


def _check_fit(name: str, benchmark: Benchmark, data: DataRecord) -> None:
    ours, theirs = data.spec, benchmark.spec
    if ours.action_size != theirs.action_size or not set(ours.cameras) <= set(theirs.cameras):
        raise UserError(
            f"This run has cameras {', '.join(ours.cameras)} and {ours.action_size} actions, but "
            f"the {name} simulator has {', '.join(theirs.cameras)} and {theirs.action_size}. "
            "Choose another with --sim."
        )
