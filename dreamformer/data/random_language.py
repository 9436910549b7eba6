"""A stand-in for a language encoder, for timings and contract tests that load no model."""

import zlib
from collections.abc import Sequence

import torch

from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.nn.noise import Noise


class RandomLanguage(LanguageEncoder):
    def __init__(self, width: int) -> None:
        self.width = width

    def embed(self, sentences: Sequence[str]) -> torch.Tensor:
        return torch.cat([Noise(zlib.crc32(x.encode())).normal((1, self.width)) for x in sentences])

    def fingerprint(self) -> str:
        return "random"
