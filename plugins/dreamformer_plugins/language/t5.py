"""T5's encoder, which gives a vector for each piece of a sentence."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d, pad

from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.runtime.pretrained import load_transformer, locate
from dreamformer_plugins.language.batches import in_batches
from dreamformer_plugins.language.checks import check_encoder, check_sentences
from dreamformer_plugins.language.config import T5Config
from dreamformer_plugins.language.fingerprint import fingerprint
from dreamformer_plugins.language.kept import kept, stamp

LONGEST = 512  # pieces, as T5 was trained


class T5Encoder(LanguageEncoder):
    def __init__(self, config: T5Config) -> None:
        self.model = load_transformer("T5EncoderModel", config.model, "language.model")
        self.tokenizer = load_transformer("AutoTokenizer", config.model, "language.model")
        self._identity = stamp(locate(config.model))
        check_encoder(self, config)

    def embed(self, sentences: Sequence[str]) -> Tensor:
        return self.tokens(sentences, 1)[:, 0]

    def tokens(self, sentences: Sequence[str], count: int) -> Tensor:
        key = ["tokens", self._identity, str(count), *sentences]
        return kept(key, lambda: in_batches(sentences, partial(self._tokens, count)))

    def fingerprint(self) -> str:
        return fingerprint(self.model, self.tokenizer.get_vocab())

    @torch.no_grad()
    def _tokens(self, count: int, sentences: list[str]) -> Tensor:
        check_sentences(sentences, self.tokenizer, LONGEST, "T5")
        pieces = self.tokenizer(sentences, padding=True, return_tensors="pt", verbose=False)
        lengths = pieces.attention_mask.sum(1)
        with torch.autocast("cpu", enabled=False):
            vectors = self.model(pieces.input_ids, pieces.attention_mask).last_hidden_state
        return torch.stack([_fit(row[:n], count) for row, n in zip(vectors, lengths, strict=True)])


def _fit(vectors: Tensor, count: int) -> Tensor:
    """A long sentence is averaged, since cutting it would drop words unseen."""
    if len(vectors) > count:
        return adaptive_avg_pool1d(vectors.T, count).T
    return pad(vectors, (0, 0, 0, count - len(vectors)))
