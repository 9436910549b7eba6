"""The data that a stage trains on: what is named, what the run has, or play collected now."""

from dreamformer.data.collect import collect, play_spec
from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.interfaces.data_source import DataSource
from dreamformer.run import COLLECTED, Run
from dreamformer.simulators import open_benchmark
from dreamformer.training.preparing import check_world_model
from dreamformer.training.processes import Processes
from dreamformer.training.settings import refuse_other_data
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import DataRecord, StageName
from dreamformer_schemas.split import Split


def open_stage_data(
    run: Run, stage: StageName, choice: DataChoice, processes: Processes, workers: int | None
) -> tuple[DataSource, DataRecord]:
    earlier = run.stage(stage) if Run.exists(run.path) else None
    first = stage == "wm" or (run.recipe.agent.model_free and not run.has_work("wm"))
    if not (first or run.has_work(stage)):
        earlier = earlier or run.trained("wm")
    inherited = earlier.data if earlier else None
    collected = inherited is None or inherited.paths == (COLLECTED,)
    if first and collected and not (choice.paths or run.has_work(stage)):
        split = choice.split or (inherited and inherited.split) or Split.ABC_D
        processes.on_main(lambda: _collect(run, split, workers))
        choice = DataChoice([run.path / COLLECTED], split)
    source, record = choose_data(run.path, choice, inherited)
    refuse_other_data(run, stage, record)
    return source, record


def _collect(run: Run, split: Split, workers: int | None) -> None:
    settings, length = run.recipe.collect, run.recipe.wm.sequence_length
    spec = play_spec(open_benchmark(settings.simulator), settings)
    if model_free := run.recipe.agent.model_free:
        run.recipe.check_agent(spec)
    else:
        check_world_model(run.recipe, spec)
    if length > settings.episode_frames and not model_free:
        raise UserError(
            f"wm.sequence_length = {length} exceeds collect.episode_frames = "
            f"{settings.episode_frames}. Lower the first, or raise the second."
        )
    collect(settings, split.training_scenes, run.path / COLLECTED, workers=workers)
