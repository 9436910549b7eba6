"""`train wm` and `train agent`: from a run's folder to a loop that is ready to go."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from dreamformer.data.selection import DataChoice, training_episodes
from dreamformer.interfaces.data_source import DataSource
from dreamformer.recipes import logger_configs
from dreamformer.run import LATENTS, NOUNS, Run
from dreamformer.run.metrics import read_metrics
from dreamformer.run.reference import keep_reference
from dreamformer.runtime.files import discard_partial
from dreamformer.runtime.locks import locked
from dreamformer.runtime.processes import Processes, join_processes
from dreamformer.training.borrowing import borrow_world_model
from dreamformer.training.learner import Learner, shards_of
from dreamformer.training.loop import Loop
from dreamformer.training.memory import explaining_out_of_memory, reuse_freed_memory
from dreamformer.training.phases import check_windows, train_phases
from dreamformer.training.preparing import prepare
from dreamformer.training.settings import RecipeChoice, choose_recipe
from dreamformer.training.stage_data import open_stage_data
from dreamformer_schemas.run import StageManifest, StageName, StageSummary


def train(
    stage: StageName,
    path: Path | str,
    recipe: RecipeChoice | None = None,
    data: DataChoice | None = None,
    *,
    device: str = "auto",
    workers: int | None = None,
    world_model: Path | str | None = None,
) -> StageSummary:
    """Train one stage of the run at `path`, or resume it.

    A new run with no data collects play. With `world_model`, it begins as a copy of that run's.
    """
    path, recipe, data = Path(path), recipe or RecipeChoice(), data or DataChoice()
    if world_model is not None:
        borrow_world_model(path, Path(world_model), stage, recipe)
    run = choose_recipe(path, stage, recipe, bool(data.paths))  # a mistake leaves nothing on disk
    if stage == "wm" and not run.has_work(stage):
        run.refuse_model_free()
    logger_configs(run.recipe)
    reuse_freed_memory()
    with join_processes(device) as processes, _locked(path, stage, processes):
        run = choose_recipe(path, stage, recipe, bool(data.paths))
        config = run.recipe.wm if stage == "wm" else run.recipe.agent
        shards_of(config, processes)  # refuses a batch that does not divide, before any work
        with explaining_out_of_memory(config):
            recorded, record = open_stage_data(run, stage, data, processes, workers)
            algorithm, source, manifest, encode = prepare(run, stage, recorded, record, processes)
            check_windows(algorithm, source)
            loop = Loop(run, stage, Learner(algorithm, config, processes))
            with closing(loop.learner), closing(loop.loggers):
                loop.resume()
                processes.on_main(lambda: _record(run, stage, manifest, recorded))
                processes.on_main(lambda: loop.loggers.open(run, stage))
                loop.loggers.begin(read_metrics(run.metrics(stage)))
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


def _record(run: Run, stage: StageName, manifest: StageManifest, source: DataSource) -> None:
    run.save(stage, manifest)
    if not (run.has_work(stage) and run.reference(stage).exists()):
        keep_reference(source, training_episodes(source), run.reference(stage))


@contextmanager
def _locked(path: Path, stage: StageName, processes: Processes) -> Iterator[None]:
    """The operating system holds the lock, so it ends with its process."""

    def acquire() -> None:
        busy = (
            f"Another process is training the {NOUNS[stage]} of {path}. Wait for it, stop it, or "
            "use another --run."
        )
        held.enter_context(locked(path / f".{stage}.lock", busy, wait=1))
        discard_partial(path / stage)

    with ExitStack() as held:
        processes.on_main(acquire)
        yield
