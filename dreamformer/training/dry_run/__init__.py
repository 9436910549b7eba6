"""`train --dry-run`: a few updates in a temporary folder, and what the whole stage will need."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from dreamformer.data.selection import DataChoice
from dreamformer.run import LATENTS, Run
from dreamformer.runtime.crowding import sharing_cores
from dreamformer.runtime.processes import join_processes
from dreamformer.runtime.progress import without_progress
from dreamformer.runtime.workers import usable_cores
from dreamformer.training.dry_run.rehearsal import open_sample, stand_in
from dreamformer.training.dry_run.trial import Trial, size_of
from dreamformer.training.learner import Learner, shards_of
from dreamformer.training.memory import explaining_out_of_memory, reuse_freed_memory
from dreamformer.training.phases import check_windows
from dreamformer.training.preparing import finished_world_model, prepare
from dreamformer.training.settings import RecipeChoice, refuse_occupied, revise
from dreamformer.training.stages import checked_run
from dreamformer_schemas.run import StageName
from dreamformer_schemas.watching import PREVIEW_SHARE, DryRun


def dry_run(
    stage: StageName,
    path: Path | str,
    recipe: RecipeChoice | None = None,
    data: DataChoice | None = None,
    *,
    device: str = "auto",
    workers: int | None = None,
    world_model: Path | str | None = None,
    previews: float = PREVIEW_SHARE,
) -> DryRun:
    """What `train` would need with the same arguments. It writes nothing to the run."""
    path, recipe, data = Path(path), recipe or RecipeChoice(), data or DataChoice()
    if world_model is None or Run.exists(path):
        run, origin = checked_run(path, stage, recipe, data, previews), path
    else:
        refuse_occupied(path)
        lender, origin = Run.open(world_model), Path(world_model)
        finished_world_model(lender)
        run = replace(revise(lender, stage, recipe, trained=["wm"]), path=path)
    config = run.config(stage)
    reuse_freed_memory()
    with (
        join_processes(device) as processes,
        stand_in(run, origin, processes) as run,
        explaining_out_of_memory(config),
        without_progress(),
    ):
        shards_of(config, processes)
        sample = open_sample(run, stage, data, processes)
        prepared = prepare(run, stage, sample.source, sample.record, processes)
        check_windows(prepared.algorithm, prepared.data)
        with closing(Learner(prepared.algorithm, config, processes)) as learner:
            trial = Trial(run, stage, learner, sample, prepared.manifest)
            if sample.made:
                trial.seconds[sample.made] = sample.seconds / (workers or usable_cores())
                trial.disk["data"] = sample.size
            if origin != path:
                trial.disk["copy of the world model"] = size_of(_copied(origin))
            with sharing_cores(processes.device):
                trial.measure(prepared.data, previews if stage == "wm" else 0)
            return trial.result(path)


def _copied(run: Path) -> list[Path]:
    own = [path for path in (run / "wm").rglob("*") if LATENTS not in path.relative_to(run).parts]
    return [*own, *(run / "agent" / LATENTS).glob("*.npy")]
