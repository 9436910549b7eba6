"""Scoring a policy on a benchmark's chains."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from dreamformer.evaluation import contestant as contestants
from dreamformer.evaluation.arena import open_arena
from dreamformer.evaluation.chain import Arena, ChainRunner
from dreamformer.evaluation.contestant import MakePolicy
from dreamformer.evaluation.folder import Folder
from dreamformer.evaluation.protocol import Shard, claim_split, select_chains, setting_departures
from dreamformer.evaluation.renderer_check import judge_renderer, measure_renderer
from dreamformer.evaluation.serving import serving
from dreamformer.evaluation.videos import add_videos
from dreamformer.interfaces.benchmark import Chain
from dreamformer.progress import progress
from dreamformer.recipes import DEFAULT_RECIPE, load_recipe, override
from dreamformer.run import Run
from dreamformer.workers import run_jobs
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.results import Conditions, EvalResult, EvalSetup
from dreamformer_schemas.split import Split

log = logging.getLogger(__name__)


def evaluate(
    run_path: Path | str,
    *,
    simulator: str | None = None,
    sim_root: Path | None = None,
    renderer: str | None = None,
    policy: str | None = None,
    split: Split | str | None = None,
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
    asked = Split.parse(split) if split is not None else None
    given = {"eval.chains": chains, "eval.seed": seed}
    overrides = [*overrides, *(f"{key}={n}" for key, n in given.items() if n is not None)]
    keys = {change.partition("=")[0].strip() for change in overrides}
    run = Run.open(run_path) if policy is None or Run.exists(run_path) else None
    recipe = run.recipe if run else load_recipe(DEFAULT_RECIPE)
    _check_keys(keys, recipe, policy)
    settings = override(recipe, overrides).eval
    stages = [found for name in ("wm", "agent") if run and (found := run.stage(name))]
    judged = run if policy is None else None  # the run whose training the score speaks for

    with ExitStack() as stack:
        if judged:
            data = judged.trained("agent").data
            claimed = claim_split([stage.data.scenes for stage in stages], asked)
            arena = open_arena(simulator, sim_root, renderer, data)
            who = stack.enter_context(contestants.trained(judged, checkpoint, device, overrides))
        else:
            if checkpoint is not None:
                raise UserError(f"The {policy} policy has no checkpoints. Drop --checkpoint.")
            claimed = None
            home = stages[-1].data.origin.simulator if stages else recipe.collect.simulator
            arena = open_arena(simulator or home, sim_root, renderer, None)
            who = contestants.registered(str(policy), arena.benchmark.spec)
        benchmark = arena.benchmark
        if (split := claimed or asked) and split.test_scene != benchmark.chain_scene:
            raise UserError(f"The {arena.name} simulator's chains are not set in {split}'s scene.")
        selected = select_chains(
            benchmark.chains(), first_chain, settings.chains, exactly="eval.chains" in keys
        )
        mine = shard.of(selected) if shard else selected
        conditions = Conditions(
            simulator=arena.name,
            simulator_version=benchmark.version(),
            renderer=arena.renderer if who.sees_images else None,
            scene=benchmark.chain_scene,
            split=claimed,
            policy=who.name,
            weights=who.weights,
            inference=who.inference,
            device=who.device,
            first_chain=first_chain,
            chain_count=len(selected),
            step_limit=settings.steps,
            seed=settings.seed,
            sentences={t: benchmark.sentence(t) for chain in selected for t in chain.tasks},
            dreamformer_version=version("dreamformer"),
        )
        folder = Folder.of(run_path, conditions)
        result = folder.finished()
        error = result.renderer_error if result else folder.renderer_error()
        doubts: tuple[str, ...] = ()
        if who.sees_images:
            if not result:  # checked again at every start: a shard's machine may draw differently
                errors = (error, measure_renderer(arena, judged))
                error = max((found for found in errors if found is not None), default=None)
            doubts = judge_renderer(arena, judged, error, allow_renderer_mismatch)
        else:
            arena = replace(arena, renderer=benchmark.renderers[-1])

        if result:
            log.info("This evaluation has been done before; here is its result.")
        else:
            setup = EvalSetup(
                **dict(conditions),
                training_step=who.training_step,
                renderer_error=error,
                reasons=(*setting_departures(conditions, benchmark), *doubts),
            )
            folder.begin(setup)
            recorded = {record.chain.index for record in folder.records()}
            if missing := [chain for chain in mine if chain.index not in recorded]:
                make = who.pin(folder.weights)
                if who.device != "cpu" if serve is None else serve:
                    make = stack.enter_context(serving(make()))
                _run_chains(arena, make, setup, folder, missing, len(mine), workers)
            result = folder.gather()

    if result.complete and (who.sees_images or "eval.videos" in keys):
        arena = replace(arena, renderer=renderer or arena.renderer)
        result = add_videos(arena, folder, result, settings.videos, workers)
    return result


def _check_keys(keys: set[str], recipe: Recipe, policy: str | None) -> None:
    # Where the language model lies changes no result, since its content is checked.
    places = {f"language.{name}" for name in recipe.language.adjustable}
    for key in sorted(keys):
        for_agent = key.startswith("agent.inference.") or key in places
        if for_agent and policy:
            raise UserError(f"{key} is a setting of a trained agent, not of --policy {policy}.")
        if not (for_agent or key.startswith("eval.")):
            raise UserError(
                f"Evaluation cannot change {key}. It takes --set for eval.* and agent.inference.*."
            )


def _run_chains(
    arena: Arena,
    make: MakePolicy,
    setup: EvalSetup,
    folder: Folder,
    chains: Sequence[Chain],
    total: int,
    workers: int | None,
) -> None:
    before, score = total - len(chains), 0
    if before:
        log.info("Resuming: %d of %d chains have been run.", before, total)
    runner = partial(ChainRunner, arena, make, setup.step_limit, setup.seed)
    with (
        progress("Evaluating", total, before) as report,
        closing(run_jobs(runner, chains, workers)) as finished,
    ):
        for count, (_, (record, actions)) in enumerate(finished, 1):
            folder.add(record, actions)
            score += record.chain.score
            report(before + count, f"{score / count:.2f} tasks a chain")
