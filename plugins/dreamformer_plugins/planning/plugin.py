from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.planning.cem_config import CEMConfig
from dreamformer_plugins.planning.config import BestOfNConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("best-of-n", BestOfNConfig, f"{__package__}.best_of_n:BestOfN"),
        Part("cem", CEMConfig, f"{__package__}.cem:CEM"),
    ]
