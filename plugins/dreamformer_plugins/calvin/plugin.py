from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.calvin.config import CalvinConfig
from dreamformer_plugins.calvin.dataset.config import CalvinFormatConfig
from dreamformer_plugins.calvin.scripted.config import RandomConfig, ScriptedConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("calvin", CalvinConfig, f"{__package__}.real.benchmark:RealCalvin"),
        Part("calvin", CalvinFormatConfig, f"{__package__}.dataset.source:CalvinSource"),
        Part("scripted", ScriptedConfig, f"{__package__}.scripted.policy:ScriptedPolicy"),
        Part("random", RandomConfig, f"{__package__}.scripted.random_policy:RandomPolicy"),
    ]
