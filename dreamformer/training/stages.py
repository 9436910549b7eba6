"""`train wm` and `train agent`: from a run's folder to a loop that is ready to go."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from dreamformer.data.selection import DataChoice, training_episodes
from dreamformer.interfaces.data_source import DataSource
from dreamformer.recipes import logger_configs
from dreamformer.run import NOUNS, Run
from dreamformer.run.metrics import read_metrics
from dreamformer.run.reference import keep_reference
from dreamformer.run.saving import save, stage_lock
from dreamformer.runtime.crowding import sharing_cores
from dreamformer.runtime.devices import PRECISIONS, device_name
from dreamformer.runtime.files import discard_partial
from dreamformer.runtime.processes import Processes, join_processes
from dreamformer.training.init_from import init_from
from dreamformer.training.learner import Learner, shards_of
from dreamformer.training.loop import Loop
from dreamformer.training.memory import explaining_out_of_memory, reuse_freed_memory
from dreamformer.training.phases import check_windows, train_phases
from dreamformer.training.preparing import prepare
from dreamformer.training.preview_files import rewind_previews
from dreamformer.training.previews import Previews
from dreamformer.training.settings import RecipeChoice, choose_recipe
from dreamformer.training.stage_data import open_stage_data
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import Hardware, StageManifest, StageName, StageSummary
from dreamformer_schemas.watching import PREVIEW_SHARE

log = logging.getLogger(__name__)


def train(
    stage: StageName,
    path: Path | str,
    recipe: RecipeChoice | None = None,
    data: DataChoice | None = None,
    *,
    device: str = "auto",
    workers: int | None = None,
    world_model: Path | str | None = None,
    previews: float = PREVIEW_SHARE,
) -> StageSummary:
    """Train one stage of the run at `path`, or resume it.

    A new run with no data collects play. With `world_model`, it begins as a copy of that run's.
    A world model's dreams and replay success may add the share `previews` to its time.
    """
    path, recipe, data = Path(path), recipe or RecipeChoice(), data or DataChoice()
    if world_model is not None:
        init_from(path, Path(world_model), stage, recipe)
    checked_run(path, stage, recipe, data, previews)  # a mistake leaves nothing on disk
    reuse_freed_memory()
    with join_processes(device) as processes, _locked(path, stage, processes):
        run = choose_recipe(path, stage, recipe, bool(data.paths))
        config = run.config(stage)
        shards_of(config, processes)  # refuses a batch that does not divide, before any work
        with explaining_out_of_memory(config):
            recorded, record = open_stage_data(run, stage, data, processes, workers)
            prepared = prepare(run, stage, recorded, record, processes)
            check_windows(prepared.algorithm, prepared.data)
            loop = Loop(run, stage, Learner(prepared.algorithm, config, processes))
            with closing(loop.learner), closing(loop.loggers):
                loop.resume()
                manifest = _on_this_machine(prepared.manifest, loop)
                processes.on_main(lambda: _record(run, loop, manifest, recorded))
                processes.on_main(lambda: loop.loggers.open(run, stage))
                loop.loggers.begin(read_metrics(run.metrics(stage)))
                if stage == "wm" and processes.is_main:
                    rewind_previews(run, loop.state.step)
                    if previews and loop.phase:
                        loop.preview = Previews(run, recorded, manifest.scaling, previews)
                if loop.phase:
                    with sharing_cores(processes.device):
                        prepared.encode()
                        train_phases(loop, prepared.data, run.recipe, path / stage)
    return _summary(run, loop, manifest)


def checked_run(
    path: Path, stage: StageName, recipe: RecipeChoice, data: DataChoice, previews: float
) -> Run:
    if not 0 <= previews <= 1:
        raise UserError(f"--previews {previews} is not a share. Give a number from 0 to 1.")
    run = choose_recipe(path, stage, recipe, bool(data.paths))
    if stage == "wm" and not run.has_work(stage):
        run.recipe.check_stage(stage)
    logger_configs(run.recipe)
    return run


def _on_this_machine(manifest: StageManifest, loop: Loop) -> StageManifest:
    """The record, with what the coming updates are made on. A finished stage keeps its own."""
    if not loop.phase:
        return manifest
    device, step = loop.learner.device, loop.state.step
    here = Hardware(
        from_step=step,
        device=str(device),
        device_name=device_name(device),
        precision=PRECISIONS[loop.learner.dtype],
        processes=loop.processes.count,
    )
    if loop.processes.is_main:
        where = f"{here.device} ({here.device_name}) in {here.precision}"
        others = f", as one of {here.processes} processes" * (here.processes > 1)
        log.info("The %s trains on %s%s.", NOUNS[loop.stage], where, others)
    hardware = [each for each in manifest.hardware if each.from_step < step]
    if not (hardware and hardware[-1].model_copy(update={"from_step": step}) == here):
        hardware.append(here)
    versions = {package: version(package) for package in ("dreamformer", "torch", "numpy")}
    return manifest.model_copy(update={"hardware": tuple(hardware), "versions": versions})


def _record(run: Run, loop: Loop, manifest: StageManifest, source: DataSource) -> None:
    stage, config = loop.stage, loop.config
    if not loop.phase and 0 < config.steps < loop.state.step:  # it has had more than was asked
        config = config.model_copy(update={"steps": loop.state.step})
    save(replace(run, recipe=run.recipe.model_copy(update={stage: config})), stage, manifest)
    if not (run.has_work(stage) and run.reference(stage).exists()):
        keep_reference(source, training_episodes(source), run.reference(stage))


def _summary(run: Run, loop: Loop, manifest: StageManifest) -> StageSummary:
    stage, state, config = loop.stage, loop.state, loop.config
    if state.is_cut_short(config) and loop.processes.is_main:
        early = f"after {state.step:,} of its {config.steps:,} updates"
        log.warning(
            "The clock (%s.minutes) cut the %s's training short %s. For a full one, %s --steps %d.",
            stage,
            NOUNS[stage],
            early if state.step < config.steps else "in one of its phases",
            "start another --run with" if state.cut_short else "train on with",
            config.steps,
        )
    last = next(reversed(read_metrics(run.metrics(stage))), {})
    return StageSummary(
        run=str(run.path),
        stage=stage,
        step=state.step,
        seconds=state.seconds,
        phases=state.phases,
        cut_short=state.is_cut_short(config),
        device=manifest.hardware[-1].device if manifest.hardware else None,
        precision=manifest.hardware[-1].precision if manifest.hardware else None,
        parameters=manifest.parameters,
        metrics={name: value for name, value in last.items() if name not in ("step", "seconds")},
    )


@contextmanager
def _locked(path: Path, stage: StageName, processes: Processes) -> Iterator[None]:
    def acquire() -> None:
        held.enter_context(stage_lock(path, stage))
        discard_partial(path / stage)

    with ExitStack() as held:
        processes.on_main(acquire)
        yield
