from pathlib import Path

from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.gaia.config import GAIAConfig, IRISConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    target = f"{__package__}.model:GAIA"
    return [Part("gaia-1", GAIAConfig, target), Part("iris", IRISConfig, target)]


@hookimpl
def dreamformer_recipes() -> list[Path]:
    return sorted(Path(__file__).with_name("recipes").glob("*.toml"))
