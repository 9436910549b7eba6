from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.lerobot.config import LeRobotFormatConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("lerobot", LeRobotFormatConfig, f"{__package__}.source:LeRobotSource")]
