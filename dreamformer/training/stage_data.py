"""The data that a stage trains on: what is named, what the run has, or play collected now."""

from dataclasses import replace

from dreamformer.data.benchmarks import open_benchmark
from dreamformer.data.collect import collect, play_spec
from dreamformer.data.opening import Opening
from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.data.splits import default_split, find_split
from dreamformer.interfaces.data_source import DataSource
from dreamformer.run import COLLECTED, Run
from dreamformer.runtime.processes import Processes
from dreamformer.training.preparing import check_world_model
from dreamformer.training.settings import refuse_other_data
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import DataRecord, StageName

USUAL_SIDE = 200


def open_stage_data(
    run: Run, stage: StageName, choice: DataChoice, processes: Processes, workers: int | None
) -> tuple[DataSource, DataRecord]:
    earlier = run.stage(stage) if Run.exists(run.path) else None
    first = stage == "wm" or (stage == run.recipe.stages[0] and not run.has_work("wm"))
    if not (first or run.has_work(stage)):
        earlier = earlier or run.trained("wm")
    inherited = earlier.data if earlier else None
    collected = inherited is None or inherited.paths == (COLLECTED,)
    if first and collected and not (choice.paths or run.has_work(stage)):
        named = choice.split or (inherited.split if inherited else None)
        split = processes.on_main(lambda: _collect(run, named, workers))
        choice = replace(choice, paths=[run.path / COLLECTED], split=split)
    recipe, resuming = run.recipe, run.has_work(stage)
    opening = Opening(
        run.path,
        choice.import_options(_longest_side(recipe)),
        None if first and not resuming else inherited,
        resuming,
        recipe.check_world_model if "wm" in recipe.stages else recipe.check_agent,
        workers,
    )
    if processes.count > 1 and choice.paths:  # only one of them may import
        infer = choice.infer_episodes or bool(inherited and inherited.infer_episodes)
        paths = processes.on_main(lambda: opening.open(choice.paths, infer)[1])
        choice = replace(choice, paths=paths)
    source, record = choose_data(run.path, choice, inherited, opening)
    refuse_other_data(run, stage, record)
    return source, record


def _longest_side(recipe: Recipe) -> int:
    sides = [side for size in recipe.collect.cameras.values() for side in size]
    return recipe.data.longest_side or max(sides, default=USUAL_SIDE)


def _collect(run: Run, named: str | None, workers: int | None) -> str | None:
    """Returns the name of the split that the play is of."""
    settings = run.recipe.collect
    simulator, benchmark = settings.simulator, open_benchmark(settings.simulator)
    split = find_split(named, simulator) if named else default_split(simulator, benchmark.scenes)
    spec = play_spec(benchmark, settings)
    if "wm" not in run.recipe.stages:
        run.recipe.check_agent(spec)
    else:
        check_world_model(run.recipe, spec)
        if (length := run.recipe.wm.sequence_length) > settings.episode_frames:
            raise UserError(
                f"wm.sequence_length = {length} exceeds collect.episode_frames = "
                f"{settings.episode_frames}. Lower the first, or raise the second."
            )
    scenes = split.training_scenes if split else None
    collect(settings, scenes, run.path / COLLECTED, workers=workers, any_release=True)
    return split.name if split else None
