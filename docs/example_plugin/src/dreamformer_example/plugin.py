"""What this package offers. Every command imports this module, so it does not import torch."""

from pathlib import Path

from dreamformer.registry import Part, hookimpl
from dreamformer_example.config import HuberConfig, LogisticConfig, LowestConfig, ThumbnailConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("huber", HuberConfig, "dreamformer_example.reward:Huber"),
        Part("logistic", LogisticConfig, "dreamformer_example.head:Logistic"),
        Part("thumbnail", ThumbnailConfig, "dreamformer_example.tokenizer:Thumbnail"),
        Part("lowest", LowestConfig, "dreamformer_example.logger:Lowest"),
    ]


@hookimpl
def dreamformer_recipes() -> list[Path]:
    return [Path(__file__).with_name("example.toml")]
