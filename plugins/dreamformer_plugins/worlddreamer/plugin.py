from pathlib import Path

from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.worlddreamer.config import WorldDreamerConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("worlddreamer", WorldDreamerConfig, f"{__package__}.model:WorldDreamer")]


@hookimpl
def dreamformer_recipes() -> list[Path]:
    return sorted(Path(__file__).with_name("recipes").glob("*.toml"))
