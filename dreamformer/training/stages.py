"""`train wm` and `train agent`: from a run's folder to a loop that is ready to go."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from dreamformer import registry
from dreamformer.data.collect import collect, play_spec
from dreamformer.data.latents import LatentCache
from dreamformer.data.selection import DataChoice, choose_data, training_episodes
from dreamformer.devices import autocast, compute_dtype
from dreamformer.evaluation.renderer_check import keep_reference
from dreamformer.files import digest, discard_partial, replacing
from dreamformer.interfaces.algorithm import AgentSetup, Algorithm
from dreamformer.interfaces.data_source import DataSource
from dreamformer.loading import agent_setup, load_world_model
from dreamformer.run import NOUNS, Run
from dreamformer.simulators import open_benchmark
from dreamformer.training.learner import Learner, shards_of
from dreamformer.training.loop import Loop, is_finished
from dreamformer.training.memory import (
    explaining_out_of_memory,
    refuse_oversized,
    reuse_freed_memory,
)
from dreamformer.training.metrics import read_metrics
from dreamformer.training.phases import check_windows, train_phases
from dreamformer.training.processes import Processes, join_processes
from dreamformer.training.settings import RecipeChoice, choose_recipe, refuse_other_data
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import DataRecord, StageManifest, StageName, StageSummary
from dreamformer_schemas.split import Split

COLLECTED, LATENTS = "data", "latents"

log = logging.getLogger(__name__)


def train(
    stage: StageName,
    path: Path | str,
    recipe: RecipeChoice | None = None,
    data: DataChoice | None = None,
    *,
    device: str = "auto",
    workers: int | None = None,
) -> StageSummary:
    """Train one stage of the run at `path`, or resume it. A new run with no data collects play."""
    path, recipe, data = Path(path), recipe or RecipeChoice(), data or DataChoice()
    choose_recipe(path, stage, recipe, bool(data.paths))  # a mistake leaves nothing on disk
    reuse_freed_memory()
    with join_processes(device) as processes, _locked(path, stage, processes):
        run = choose_recipe(path, stage, recipe, bool(data.paths))
        config = run.recipe.wm if stage == "wm" else run.recipe.agent
        shards_of(config, processes)  # refuses a batch that does not divide, before any work
        with explaining_out_of_memory(config):
            prepare = _prepare_world_model if stage == "wm" else _prepare_agent
            source, record = _open_data(run, stage, data, processes, workers)
            algorithm, source, manifest, encode = prepare(run, source, record, processes)
            check_windows(algorithm, source)
            with closing(Learner(algorithm, config, processes)) as learner:
                loop = Loop(run, stage, learner)
                loop.resume()
                processes.on_main(lambda: _record(run, stage, manifest, source))
                if not loop.finished:
                    encode()
                    train_phases(loop, source, run.recipe.tokenizer, run.path / stage / LATENTS)
    last = next(reversed(read_metrics(run.metrics(stage))), {})
    return StageSummary(
        run=str(path),
        stage=stage,
        parameters=manifest.parameters,
        metrics={name: value for name, value in last.items() if name not in ("step", "seconds")},
        **loop.state.model_dump(),
    )


Prepared = tuple[Algorithm, DataSource, StageManifest, Callable[[], None]]


def _prepare_world_model(
    run: Run, source: DataSource, record: DataRecord, processes: Processes
) -> Prepared:
    _check_world_model(run.recipe, record.spec)
    torch.manual_seed(run.recipe.wm.seed)
    algorithm = registry.build(run.recipe.wm, run.recipe, record.spec)
    return algorithm, source, _manifest(algorithm, data=record), lambda: None


def _check_world_model(recipe: Recipe, spec: DataSpec) -> None:
    recipe.check_agent(spec)  # an agent that could not train in it is found now, not days from now
    refuse_oversized(lambda: registry.build(recipe.wm, recipe, spec))


def _prepare_agent(
    run: Run, source: DataSource, record: DataRecord, processes: Processes
) -> Prepared:
    recipe, device = run.recipe, processes.device
    recipe.check_agent(record.spec)
    if run.has_work("agent") and (earlier := run.stage("agent")):
        setup, learnt_from = agent_setup(run, recipe, earlier, device), earlier.world_model_data
    else:
        processes.on_main(lambda: _adopt_world_model(run))
        learnt_from = run.trained("wm").data
        world_model = load_world_model(run, device=str(device), weights=run.agent_world_model)
        setup = AgentSetup(recipe, record.spec, world_model, registry.build(recipe.language))
    dtype = compute_dtype(recipe.agent.precision, device)
    setup.world_model.freeze(dtype)
    weights = digest(run.agent_world_model)
    if run.has_work("wm") and weights == digest(run.weights("wm")):
        learnt_from = run.trained("wm").data  # whose scenes may have been stated since
    elif processes.is_main:
        log.info("The run's world model has changed; the agent keeps the one that it began in.")
    refuse_oversized(lambda: registry.build(recipe.agent, setup))
    torch.manual_seed(recipe.agent.seed)
    algorithm = registry.build(recipe.agent, setup)
    cache = LatentCache(source, recipe.tokenizer, weights, run.path / "agent" / LATENTS)

    def encode() -> None:
        with autocast(device, dtype):
            cache.fill(setup.world_model.tokenizer, processes)

    manifest = _manifest(
        algorithm,
        data=record,
        world_model=weights,
        world_model_data=learnt_from,
        language_model=setup.language.fingerprint(),
    )
    return algorithm, cache, manifest, encode


def _adopt_world_model(run: Run) -> None:
    weights = run.weights("wm")
    if not is_finished(run, "wm"):
        raise UserError(
            f"The world model of {run.path} has not finished training. Run `dreamformer train wm "
            f"--run {run.path}` to finish it, or add `--steps 1` to end it where it is."
        )
    run.agent_world_model.parent.mkdir(exist_ok=True)
    with replacing(run.agent_world_model) as scratch:
        shutil.copyfile(weights, scratch)


def _open_data(
    run: Run, stage: StageName, choice: DataChoice, processes: Processes, workers: int | None
) -> tuple[DataSource, DataRecord]:
    earlier = run.stage(stage) if Run.exists(run.path) else None
    if stage == "agent" and not run.has_work(stage):
        earlier = earlier or run.trained("wm")
    inherited = earlier.data if earlier else None
    collected = inherited is None or inherited.paths == (COLLECTED,)
    if stage == "wm" and collected and not (choice.paths or run.has_work(stage)):
        split = choice.split or (inherited and inherited.split) or Split.ABC_D
        processes.on_main(lambda: _collect(run, split, workers))
        choice = DataChoice([run.path / COLLECTED], split)
    source, record = choose_data(run.path, choice, inherited)
    refuse_other_data(run, stage, record)
    return source, record


def _collect(run: Run, split: Split, workers: int | None) -> None:
    settings, length = run.recipe.collect, run.recipe.wm.sequence_length
    _check_world_model(run.recipe, play_spec(open_benchmark(settings.simulator), settings))
    if length > settings.episode_frames:
        raise UserError(
            f"wm.sequence_length = {length} exceeds collect.episode_frames = "
            f"{settings.episode_frames}. Lower the first, or raise the second."
        )
    collect(settings, split.training_scenes, run.path / COLLECTED, workers=workers)


def _manifest(algorithm: Algorithm, **made_from: Any) -> StageManifest:
    return StageManifest(
        parameters=sum(parameter.numel() for parameter in algorithm.model.parameters()),
        versions={package: version(package) for package in ("dreamformer", "torch", "numpy")},
        **made_from,
    )


def _record(run: Run, stage: StageName, manifest: StageManifest, source: DataSource) -> None:
    run.save(stage, manifest)
    if not (run.has_work(stage) and run.reference(stage).exists()):
        keep_reference(source, training_episodes(source), run.reference(stage))


@contextmanager
def _locked(path: Path, stage: StageName, processes: Processes) -> Iterator[None]:
    """The operating system holds the lock, so it ends with its process."""

    def acquire() -> None:
        try:
            held.enter_context(FileLock(path / f".{stage}.lock", timeout=1))
        except Timeout:
            raise UserError(
                f"Another process is training the {NOUNS[stage]} of {path}. Wait for it, stop it, "
                "or use another --run."
            ) from None
        discard_partial(path / stage)

    with ExitStack() as held:
        processes.on_main(acquire)
        yield
