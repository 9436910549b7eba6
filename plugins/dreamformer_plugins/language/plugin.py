from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.language.config import SentenceTransformerConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    target = f"{__package__}.encoder:SentenceEncoder"
    return [Part("sentence-transformer", SentenceTransformerConfig, target)]
