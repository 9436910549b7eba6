from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.judge.config import JudgeConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("judge", JudgeConfig, f"{__package__}.model:Judge")]
