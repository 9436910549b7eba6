"""Choosing the simulator and renderer: those that a run's training data came from."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import isclose
from pathlib import Path
from typing import Any

from dreamformer import registry
from dreamformer.data.benchmarks import benchmark_configs, configure_benchmark
from dreamformer.evaluation.provenance import Training
from dreamformer.evaluation.sentences import read_sentences, sentences_hash
from dreamformer.interfaces.benchmark import Benchmark
from dreamformer.run import Run
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Size
from dreamformer_schemas.results import Wording
from dreamformer_schemas.run import DataRecord


@dataclass(frozen=True)
class Environment:
    """A benchmark, set up for one policy."""

    name: str
    benchmark: Benchmark
    renderer: str
    cameras: Mapping[str, Size]
    action_repeat: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    """The benchmark's own, where they are not its defaults and can change a score."""
    labels: Sequence[str] = ()
    """The commonest sentences that the policy trained on."""
    reworded: Mapping[str, Wording] = field(default_factory=dict)
    """The user's own sentences, by task."""

    def sentence(self, task: str) -> str:
        return self.benchmark.sentence_for(task, self.labels)

    def with_sentences(self, path: Path) -> "Environment":
        """Other words make another test, so they count among its settings."""
        tasks = {task for chain in self.benchmark.chains() for task in chain.tasks}
        given = read_sentences(path, sorted(tasks))
        settings = self.settings | {"sentences_file": sentences_hash(given)}
        return replace(self, reworded=given, settings=settings)


def as_recipe_overrides(overrides: Sequence[str], simulator: str | None) -> list[str]:
    """`--sim NAME` and `--set sim.KEY=VALUE` are short for settings of a recipe's `eval.sim`."""
    named = [f"eval.sim.name={json.dumps(simulator)}"] if simulator else []
    return [*(re.sub(r"^\s*(?=sim\b)", "eval.", change) for change in overrides), *named]


def open_environment(
    sim: Mapping[str, Any],
    sim_root: Path | None = None,
    renderer: str | None = None,
    training: Run | Training | None = None,
    device: str = "cpu",
) -> Environment:
    """The simulator of `sim`, a recipe's `eval.sim`, set up to draw what the policy trained on."""
    training = Training.of(training) if isinstance(training, Run) else training
    data, settings = training.agent if training else None, dict(sim)
    if not (name := str(settings.pop("name", None) or (data and data.origin.simulator) or "")):
        advice = suggest_simulator(data.spec) if data else "Choose one with --sim."
        raise UserError(f"This run's training data names no simulator. {advice}")
    config = configure_benchmark(name, sim_root, settings)
    benchmark: Benchmark = registry.build(config)
    if gpu := re.fullmatch(r"auto|cuda(?::(\d{1,2}))?", device):
        benchmark.render_on(int(gpu[1] or 0))
    cameras = benchmark.spec.cameras
    if data:
        if problem := misfit(data.spec, benchmark.spec, f"the {name} simulator"):
            raise UserError(
                f"{problem} Choose another with --sim, or see its settings in `dreamformer "
                f"plugins {name}`."
            )
        _check_rate(name, benchmark, data)
        cameras = data.spec.cameras | data.origin.rendered_at
        if data.origin.renderer in benchmark.renderers:
            renderer = renderer or data.origin.renderer
    renderer = renderer or benchmark.renderers[0]
    if renderer not in benchmark.renderers:
        raise UserError(
            f"The {name} simulator has no renderer {renderer!r}. "
            f"{suggest(renderer, benchmark.renderers)}"
        )
    places = {"name", "root", *config.adjustable}
    return Environment(
        name,
        benchmark,
        renderer,
        cameras,
        action_repeat=data.origin.action_repeat if data else 1,
        settings=config.model_dump(mode="json", exclude=places, exclude_defaults=True),
        labels=training.labels if training else (),
    )


def suggest_simulator(spec: DataSpec) -> str:
    """Sentences on which installed simulators have this robot's cameras, and whether they fit."""
    misfits = {}
    for name, config in benchmark_configs().items():
        with suppress(Exception):  # one that is not set up here cannot be suggested
            theirs = registry.build(config).spec
            if set(spec.cameras) <= set(theirs.cameras):
                misfits[name] = misfit(spec, theirs, f"the {name} simulator")
    if fitting := [f"--sim {name}" for name, problem in misfits.items() if not problem]:
        return f"If it was recorded in one, choose that: {' or '.join(fitting)} has its fields."
    return f"{next(iter(misfits.values()), '')} Choose one with --sim.".strip()


def misfit(ours: DataSpec, theirs: DataSpec, simulator: str) -> str | None:
    """A sentence on how a run's data, `ours`, is of another robot than the simulator's."""
    if ours.action_size != theirs.action_size or not set(ours.cameras) <= set(theirs.cameras):
        return f"This run has {_outline(ours)}, but {simulator} has {_outline(theirs)}."
    if unlike := [k for k, width in ours.vectors.items() if theirs.vectors.get(k, width) != width]:
        here, there = (" and ".join(str(s.vectors[k]) for k in unlike) for s in (ours, theirs))
        return (
            f"The widths of {' and '.join(unlike)} are {here}, against {there} in {simulator}, so "
            "this run's data is of another robot."
        )
    return None


def _outline(spec: DataSpec) -> str:
    cameras = f"cameras {', '.join(spec.cameras)}" if spec.cameras else "no cameras"
    return f"{cameras} and {spec.action_size} actions"


def _check_rate(name: str, benchmark: Benchmark, data: DataRecord) -> None:
    """Only an official simulator is sure of its rate, and its own play has that rate."""
    if benchmark.official_steps is None or data.origin.simulator == name or not data.frame_rate:
        return
    if not isclose(
        rate := data.frame_rate * data.origin.action_repeat, benchmark.step_rate, rel_tol=0.05
    ):
        raise UserError(
            f"This run's data has {rate:g} steps a second, but the {name} simulator has "
            f"{benchmark.step_rate:g}. Train on data at that rate, or choose another with --sim."
        )


def simulator_of(run: Run) -> str | None:
    """The one that its recipe names, or else its data."""
    stage = run.stage("agent") or run.stage("wm")
    named = run.recipe.eval.sim.get("name")
    return str(named) if named else stage.data.origin.simulator if stage else None
