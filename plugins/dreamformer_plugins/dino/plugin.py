from pathlib import Path

from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.dino.config import DINOv2Config, DINOWMConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("dinov2", DINOv2Config, f"{__package__}.tokenizer:DINOv2"),
        Part("dino-wm", DINOWMConfig, f"{__package__}.predictor:DINOWM"),
    ]


@hookimpl
def dreamformer_recipes() -> list[Path]:
    return [Path(__file__).with_name("dino-wm.toml")]
