"""Whether a stage has had all of its training."""

from dreamformer.run import Run
from dreamformer_schemas.run import StageName


def is_finished(run: Run, stage: StageName) -> bool:
    """Whether the stage's saved weights are those of its last step."""
    return run.progress(stage).is_finished(run.config(stage))


def ended_by(run: Run, stage: StageName, step: int) -> bool:
    return is_finished(run, stage) and run.progress(stage).step <= step


def cut_short(run: Run) -> list[StageName]:
    """Of the agent and the world model that it trained in, those that the clock cut short.

    `minutes` ended such a stage, or one of its phases, before `steps` would have. A run with no
    agent answers for its own world model.
    """
    if run.has_work("agent") and (agent := run.stage("agent")):
        wm = run.agents_world_model(agent).cut_short
    else:
        wm = run.has_work("wm") and run.progress("wm").is_cut_short(run.config("wm"))
    stages: dict[StageName, bool] = {
        "wm": wm,
        "agent": run.progress("agent").is_cut_short(run.config("agent")),
    }
    return [stage for stage, cut in stages.items() if cut]
