"""Scoring a policy on a benchmark's chains."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import get_args

from dreamformer.data.splits import find_split
from dreamformer.evaluation.arena import open_arena
from dreamformer.evaluation.chain import Arena, ChainRunner
from dreamformer.evaluation.contestant import Contestant, is_for_agent, registered, trained
from dreamformer.evaluation.folder import Folder
from dreamformer.evaluation.protocol import (
    Shard,
    claim_split,
    select_chains,
    setting_departures,
    training_data,
)
from dreamformer.evaluation.renderer_check import judge_renderer, measure_renderer
from dreamformer.evaluation.scores import worst_error
from dreamformer.evaluation.videos import add_videos
from dreamformer.interfaces.benchmark import Chain
from dreamformer.recipes import DEFAULT_RECIPE, load_recipe, override
from dreamformer.run import Run
from dreamformer.runtime.progress import progress
from dreamformer.runtime.workers import run_jobs
from dreamformer.serving.batching import serving
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import EvalSettings, Recipe
from dreamformer_schemas.results import ChainRecord, Conditions, EvalResult, EvalSetup
from dreamformer_schemas.run import StageName
from dreamformer_schemas.split import Split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Drawing:
    """How this process renders. Each chain's record says so, as shards overwrite `setup.json`."""

    error: float | None = None
    doubts: tuple[str, ...] = ()

    def mark(self, record: ChainRecord) -> ChainRecord:
        reasons = (*record.reasons, *self.doubts)
        return record.model_copy(update={"reasons": reasons, "renderer_error": self.error})


def evaluate(
    run_path: Path | str,
    *,
    simulator: str | None = None,
    sim_root: Path | None = None,
    renderer: str | None = None,
    policy: str | None = None,
    split: str | None = None,
    chains: int | None = None,
    first_chain: int = 0,
    seed: int | None = None,
    checkpoint: int | None = None,
    overrides: Sequence[str] = (),
    allow_renderer_mismatch: bool = False,
    shard: Shard | None = None,
    workers: int | None = None,
    device: str = "auto",
    serve: bool | None = None,
) -> EvalResult:
    """Score a run's agent, or a registered `policy`, which needs no run.

    Chains that have a record under the same conditions are not run again. With `serve`, one policy
    in this process acts for all the workers; that is the default on any device but the CPU.
    """
    run_path = Path(run_path)
    asked = None if split is None else find_split(split, simulator)
    given = {"eval.chains": chains, "eval.seed": seed}
    overrides = [*overrides, *(f"{key}={n}" for key, n in given.items() if n is not None)]
    keys = {change.partition("=")[0].strip() for change in overrides}
    run = Run.open(run_path) if policy is None or Run.exists(run_path) else None
    recipe = run.recipe if run else load_recipe(DEFAULT_RECIPE)
    _check_keys(keys, recipe, policy)
    settings = override(recipe, overrides).eval
    stages = [stage.data for name in get_args(StageName) if run and (stage := run.stage(name))]

    entry: AbstractContextManager[Contestant]
    if run and policy is None:
        data = training_data(run)
        claimed = claim_split(
            [each.scenes for each in data.values()],
            asked,
            simulator or data["agent"].origin.simulator,
        )
        arena = open_arena(simulator, sim_root, renderer, data["agent"])
        entry = trained(run, checkpoint, device, overrides)
    elif checkpoint is not None:
        raise UserError(f"The {policy} policy has no checkpoints. Drop --checkpoint.")
    else:
        home = stages[-1].origin.simulator if stages else recipe.collect.simulator
        claimed, arena = None, open_arena(simulator or home, sim_root, renderer, None)
        entry = nullcontext(registered(str(policy), arena.benchmark.spec))
    if (test := claimed or asked) and test.test_scene != arena.benchmark.chain_scene:
        raise UserError(f"The chains of {arena.name} are not set in the test scene of {test.name}.")
    exactly = "eval.chains" in keys
    selected = select_chains(arena.benchmark.chains(), first_chain, settings.chains, exactly)
    mine = shard.of(selected) if shard else selected

    with entry as who:
        if not who.sees_images:
            arena = replace(arena, renderer=arena.benchmark.renderers[-1])
        conditions = _conditions(arena, who, claimed, selected, settings)
        folder = Folder.of(run_path, conditions)
        if result := folder.finished():
            if who.sees_images:
                judge_renderer(arena, who.run, result.renderer_error, allow_renderer_mismatch)
            log.info("This evaluation has been done before; here is its result.")
        else:
            drawing = _check_renderer(arena, who, folder.records(), allow_renderer_mismatch)
            setup = EvalSetup(
                **dict(conditions),
                training_step=who.training_step,
                trained_on=who.trained_on,
                reasons=setting_departures(conditions, arena.benchmark),
            )
            folder.begin(setup)
            serve = who.device != "cpu" if serve is None else serve
            _run_chains(arena, who, setup, drawing, folder, mine, workers, serve)
            result = folder.gather()
    if result.complete and (who.sees_images or "eval.videos" in keys):
        arena = replace(arena, renderer=renderer or arena.renderer)
        return add_videos(arena, folder, result, settings.videos, workers)
    return result


def _check_keys(keys: set[str], recipe: Recipe, policy: str | None) -> None:
    for key in sorted(keys):
        for_agent = is_for_agent(key, recipe)
        if for_agent and policy:
            raise UserError(f"{key} is a setting of a trained agent, not of --policy {policy}.")
        if not (for_agent or key.startswith("eval.")):
            raise UserError(
                f"Evaluation cannot change {key}. It takes --set for eval.* and agent.inference.*."
            )


def _conditions(
    arena: Arena,
    who: Contestant,
    split: Split | None,
    chains: Sequence[Chain],
    settings: EvalSettings,
) -> Conditions:
    benchmark = arena.benchmark
    return Conditions(
        simulator=arena.name,
        simulator_version=benchmark.version(),
        renderer=arena.renderer if who.sees_images else None,
        scene=benchmark.chain_scene,
        split=split.name if split else None,
        policy=who.name,
        weights=who.weights,
        inference=who.inference,
        device=who.device,
        first_chain=chains[0].index,
        chain_count=len(chains),
        step_limit=settings.steps,
        seed=settings.seed,
        sentences={task: benchmark.sentence(task) for chain in chains for task in chain.tasks},
        dreamformer_version=version("dreamformer"),
    )


def _check_renderer(
    arena: Arena, who: Contestant, earlier: Sequence[ChainRecord], allow_mismatch: bool
) -> _Drawing:
    """Measured at every start, since shards' machines may draw differently."""
    if not who.sees_images:
        return _Drawing()
    if (worst := worst_error(earlier)) is not None:
        judge_renderer(arena, who.run, worst, allow_mismatch)
    error = measure_renderer(arena, who.run)
    return _Drawing(error, judge_renderer(arena, who.run, error, allow_mismatch))


def _run_chains(
    arena: Arena,
    who: Contestant,
    setup: EvalSetup,
    drawing: _Drawing,
    folder: Folder,
    chains: Sequence[Chain],
    workers: int | None,
    serve: bool,
) -> None:
    recorded = {record.chain.index for record in folder.records()}
    missing = [chain for chain in chains if chain.index not in recorded]
    if not missing:
        return
    if before := len(chains) - len(missing):
        log.info("Resuming: %d of %d chains have been run.", before, len(chains))
    load, score = who.pin(folder.weights), 0
    with (
        serving(load()) if serve else nullcontext(load) as make,
        progress("Evaluating", len(chains), before) as report,
        closing(
            run_jobs(
                partial(ChainRunner, arena, make, setup.step_limit, setup.seed), missing, workers
            )
        ) as finished,
    ):
        for count, (_, (record, actions)) in enumerate(finished, 1):
            folder.add(drawing.mark(record), actions)
            score += record.chain.score
            report(before + count, f"{score / count:.2f} tasks a chain")
