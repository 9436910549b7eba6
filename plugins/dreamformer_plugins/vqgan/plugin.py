from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.vqgan.config import VQGANConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("vq-gan", VQGANConfig, f"{__package__}.tokenizer:VQGAN")]
