"""The contract of a language encoder."""

import torch

from dreamformer import registry
from dreamformer.testing.promises import require, require_alike, require_shape
from dreamformer.testing.registration import check_config
from dreamformer_schemas.parts import LanguageConfig

SENTENCES = ("open it", "push the red block a little to the left")
ALIKE_BUT_FOR_WORDS = ("push the red block", "lift the blue drawer")


def check_language(config: LanguageConfig) -> None:
    check_config(config)
    encoder = registry.build(config)
    embedded = encoder.embed(SENTENCES)
    require_shape(embedded, (2, config.width), "the embeddings")
    plain = embedded.dtype == torch.float32 and embedded.is_cpu and not embedded.requires_grad
    require(plain, "embeddings must be fp32, on the CPU, and without gradients")
    require(not embedded[0].equal(embedded[1]), "two sentences must differ")
    first, second = encoder.embed(ALIKE_BUT_FOR_WORDS)
    require(not first.allclose(second, atol=1e-5), "sentences of as many words must differ")
    with torch.autocast("cpu"):
        alone = encoder.embed(SENTENCES[:1])
    require_alike(alone, embedded[:1], "an embedding must not depend on its batch, or on autocast")
    require_shape(encoder.tokens(SENTENCES, 3), (2, 3, config.width), "the tokens")
    same = registry.build(config).fingerprint() == encoder.fingerprint()
    require(same, "the fingerprint must be the same each time that the model is loaded")
