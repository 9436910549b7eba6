from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.sprites.config import SpritesConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("sprites", SpritesConfig, f"{__package__}.tokenizer:Sprites")]
