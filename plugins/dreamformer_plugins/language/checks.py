"""Refusing an encoder, or a sentence, whose words would be lost in silence."""

from collections.abc import Sequence
from typing import Any

import torch

from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer_plugins.language.config import PretrainedConfig
from dreamformer_schemas.base import UserError

PROBES = ("open the drawer", "lift red blocks")  # as many words, so alike if none is known


def check_encoder(encoder: LanguageEncoder, config: PretrainedConfig) -> None:
    first, second = encoder.embed(PROBES)
    if (width := len(first)) != config.width:
        raise UserError(
            f"{config.model} gives embeddings of width {width}. Set language.width = {width}."
        )
    if torch.allclose(first, second, atol=1e-5) or not first.isfinite().all():
        raise _cannot_read(config.model)


def check_sentences(sentences: Sequence[str], tokenizer: Any, longest: int, model: str) -> None:
    """A tokenizer would cut a long sentence, and read any unknown script as one unknown word."""
    for sentence in sentences:
        pieces = tokenizer(sentence, verbose=False).input_ids
        if len(pieces) > longest:
            raise UserError(
                f"The sentence that begins {sentence[:40]!r} has {len(pieces)} word pieces, and "
                f"{model} reads up to {longest}. Shorten it."
            )
        if 2 * _letters(tokenizer.decode(pieces, skip_special_tokens=True)) < _letters(sentence):
            if sentence in PROBES:
                raise _cannot_read(model)
            raise UserError(
                f"{model} does not know most of the letters of {sentence[:40]!r}. Translate it, or "
                "train with a language.model that reads it, such as "
                "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
            )


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _cannot_read(model: str) -> UserError:
    return UserError(
        f"language.model: {model} cannot tell words apart, so every instruction would be the same. "
        "Its vocabulary is probably missing. Fetch all of its files, as `hf download NAME "
        "--local-dir DIR` does, and use `--set language.model=DIR`."
    )
