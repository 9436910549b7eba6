from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.pusht.config import PushTConfig, PushTGoalConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("pusht", PushTConfig, f"{__package__}.benchmark:PushT"),
        Part("pusht-goal", PushTGoalConfig, f"{__package__}.goals:PushTGoal"),
    ]
