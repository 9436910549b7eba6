from pathlib import Path

from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.cloning.config import CloningConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("cloning", CloningConfig, f"{__package__}.learning:Cloning")]


@hookimpl
def dreamformer_recipes() -> list[Path]:
    return sorted(Path(__file__).with_name("recipes").glob("*.toml"))
