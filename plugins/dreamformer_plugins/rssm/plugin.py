from pathlib import Path

from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.rssm.config import RSSMConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("rssm", RSSMConfig, f"{__package__}.rssm:RSSM")]


@hookimpl
def dreamformer_recipes() -> list[Path]:
    return sorted(Path(__file__).with_name("recipes").glob("*.toml"))
