from pathlib import Path

from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.compact.config import CompACTConfig, ResamplerConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("resampler", ResamplerConfig, f"{__package__}.tokenizer:Resampler"),
        Part("compact", CompACTConfig, f"{__package__}.model:CompACT"),
    ]


@hookimpl
def dreamformer_recipes() -> list[Path]:
    return [Path(__file__).with_name("compact.toml")]
