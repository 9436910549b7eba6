from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.gymnasium.config import GymnasiumConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("gymnasium", GymnasiumConfig, f"{__package__}.benchmark:GymBenchmark")]
