from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.language.config import SentenceTransformerConfig, T5Config


@hookimpl
def dreamformer_parts() -> list[Part]:
    target = f"{__package__}.encoder:SentenceEncoder"
    return [
        Part("sentence-transformer", SentenceTransformerConfig, target),
        Part("t5", T5Config, f"{__package__}.t5:T5Encoder"),
    ]
