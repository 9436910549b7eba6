from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.goal_reaching.config import GoalPlannerConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("goal-planner", GoalPlannerConfig, f"{__package__}.policy:GoalPlanner")]
