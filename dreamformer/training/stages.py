"""`train wm` and `train agent`: from a run's folder to a loop that is ready to go."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from dreamformer import registry
from dreamformer.data.collect import collect
from dreamformer.data.latents import LatentCache
from dreamformer.data.selection import DataChoice, choose_data, training_episodes
from dreamformer.data.windows import NoWindows
from dreamformer.devices import autocast, compute_dtype
from dreamformer.evaluation.renderer_check import keep_reference
from dreamformer.files import digest, discard_partial, replacing
from dreamformer.interfaces.algorithm import AgentSetup, Algorithm, Sampler
from dreamformer.interfaces.data_source import DataSource
from dreamformer.loading import agent_setup, load_world_model
from dreamformer.run import NOUNS, Run
from dreamformer.training.learner import Learner
from dreamformer.training.loop import Loop, is_finished
from dreamformer.training.memory import (
    explaining_out_of_memory,
    refuse_oversized,
    reuse_freed_memory,
)
from dreamformer.training.metrics import read_metrics
from dreamformer.training.processes import Processes, join_processes
from dreamformer.training.settings import RecipeChoice, choose_recipe, refuse_other_data
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import DataRecord, StageManifest, StageName, StageSummary
from dreamformer_schemas.split import Split

COLLECTED = "data"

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
        with explaining_out_of_memory(config):
            prepare = _prepare_world_model if stage == "wm" else _prepare_agent
            source, record = _open_data(run, stage, data, processes, workers)
            algorithm, source, manifest, encode = prepare(run, source, record, processes)
            training, validation = _samplers(algorithm, source)
            loop = Loop(run, stage, Learner(algorithm, config, processes))
            loop.resume()
            processes.on_main(lambda: _record(run, stage, manifest, source))
            if not loop.finished:
                encode()
                loop.train(training, validation)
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
    # An agent that could not train in this model is found out now, and not days from now.
    run.recipe.check_agent(record.spec)
    algorithm = _build(
        lambda: registry.build(run.recipe.wm, run.recipe, record.spec), run.recipe.wm.seed
    )
    return algorithm, source, _manifest(algorithm, record), lambda: None


def _prepare_agent(
    run: Run, source: DataSource, record: DataRecord, processes: Processes
) -> Prepared:
    recipe, device = run.recipe, processes.device
    recipe.check_agent(record.spec)
    if run.has_work("agent") and (earlier := run.stage("agent")):
        setup = agent_setup(run, recipe, earlier, device)
    else:
        processes.on_main(lambda: _adopt_world_model(run))
        world_model = load_world_model(run, device=str(device), weights=run.agent_world_model)
        setup = AgentSetup(recipe, record.spec, world_model, registry.build(recipe.language))
    dtype = compute_dtype(recipe.agent.precision, device)
    setup.world_model.freeze(dtype)
    weights, language = digest(run.agent_world_model), setup.language.fingerprint()
    if processes.is_main and weights != digest(run.weights("wm")):
        log.info("The world model has trained on; the agent keeps the one that it began in.")
    algorithm = _build(lambda: registry.build(recipe.agent, setup), recipe.agent.seed)
    latent = recipe.tokenizer.latent(record.spec)
    cache = LatentCache(source, latent, weights, run.path / "agent" / "latents")

    def encode() -> None:
        with autocast(device, dtype):
            cache.fill(setup.world_model.tokenizer, processes)

    return algorithm, cache, _manifest(algorithm, record, weights, language), encode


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
    world_model = run.trained("wm") if stage == "agent" else None
    inherited = earlier or world_model
    if not (choice.paths or inherited):
        split, out = choice.split or Split.ABC_D, run.path / COLLECTED
        settings, scenes = run.recipe.collect, split.training_scenes
        processes.on_main(lambda: collect(settings, scenes, out, workers=workers).fingerprint())
        choice = DataChoice([out], split)
    source, record = choose_data(run.path, choice, inherited.data if inherited else None)
    refuse_other_data(run, stage, record)
    return source, record


def _build(build: Callable[[], Algorithm], seed: int) -> Algorithm:
    refuse_oversized(build)
    torch.manual_seed(seed)
    return build()


def _samplers(algorithm: Algorithm, source: DataSource) -> tuple[Sampler, Sampler | None]:
    training = algorithm.sampler(source, "training")
    with suppress(NoWindows):
        return training, algorithm.sampler(source, "validation")
    return training, None


def _manifest(
    algorithm: Algorithm,
    record: DataRecord,
    world_model: str | None = None,
    language_model: str | None = None,
) -> StageManifest:
    return StageManifest(
        data=record,
        world_model=world_model,
        language_model=language_model,
        parameters=sum(parameter.numel() for parameter in algorithm.model.parameters()),
        versions={package: version(package) for package in ("dreamformer", "torch", "numpy")},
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
