"""Always embeds the text itself: a data set's embeddings may be another model's."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor
from tqdm.autonotebook import tqdm
from transformers.utils.logging import disable_progress_bar

from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.runtime.pretrained import locate
from dreamformer_plugins.language.config import SentenceTransformerConfig
from dreamformer_plugins.language.fingerprint import fingerprint
from dreamformer_schemas.base import UserError


class SentenceEncoder(LanguageEncoder):
    def __init__(self, config: SentenceTransformerConfig) -> None:
        disable_progress_bar()
        tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker leaks
        folder = locate(config.model)
        try:
            self.model = SentenceTransformer(str(folder), device="cpu", local_files_only=True)
        except Exception as error:  # each file of a model has a loader with errors of its own
            raise UserError(
                f"language.model: {folder} is not a sentence-transformers model ({error})."
            ) from error
        self._remembered = lru_cache(256)(self._encode)  # an evaluation repeats a few sentences
        if (width := self.embed(["."]).shape[1]) != config.width:
            raise UserError(
                f"{config.model} gives embeddings of width {width}. Set language.width = {width}."
            )

    def embed(self, sentences: Sequence[str]) -> Tensor:
        return self._remembered(tuple(sentences)).clone()

    def _encode(self, sentences: tuple[str, ...]) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return torch.from_numpy(self.model.encode(list(sentences), show_progress_bar=False))

    def fingerprint(self) -> str:
        return fingerprint(self.model, self.model.tokenizer.get_vocab())
