from pathlib import Path

from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.gpt.config import ContinuousGPTConfig, GPTConfig
from dreamformer_schemas.cost import RolloutDesign


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("gpt", GPTConfig, f"{__package__}.dynamics:GPT"),
        Part("continuous-gpt", ContinuousGPTConfig, f"{__package__}.continuous:ContinuousGPT"),
    ]


@hookimpl
def dreamformer_designs() -> list[RolloutDesign]:
    """Table IV's count of IRIS, which is not how its code runs."""
    return [
        RolloutDesign(method="IRIS", tokenizer="VQ-VAE", tokens_per_frame=16, passes_per_frame=16)
    ]


@hookimpl
def dreamformer_recipes() -> list[Path]:
    return sorted(Path(__file__).with_name("recipes").glob("*.toml"))
