"""Always embeds the text itself: a data set's embeddings may be another model's."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor
from tqdm.autonotebook import tqdm
from transformers import PreTrainedTokenizerBase
from transformers.utils.logging import disable_progress_bar

from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.runtime.pretrained import locate
from dreamformer_plugins.language.checks import check_encoder, check_sentences
from dreamformer_plugins.language.config import SentenceTransformerConfig
from dreamformer_plugins.language.fingerprint import fingerprint
from dreamformer_plugins.language.kept import kept
from dreamformer_plugins.language.words import first_and_last
from dreamformer_schemas.base import UserError

# Without these, the library pools and truncates by its own defaults, and not as the model does.
NEEDS = ("modules.json", "sentence_bert_config.json", "*_Pooling/config.json")


class SentenceEncoder(LanguageEncoder):
    def __init__(self, config: SentenceTransformerConfig) -> None:
        disable_progress_bar()
        tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker leaks
        self.name, folder = config.model, locate(config.model, needs=NEEDS)
        if not (folder / NEEDS[0]).exists() and any(any(folder.glob(each)) for each in NEEDS):
            raise UserError(f"language.model: {folder} lacks {NEEDS[0]}. Copy all of its files.")
        try:
            self.model = SentenceTransformer(str(folder), device="cpu", local_files_only=True)
        except Exception as error:  # each file of a model has a loader with errors of its own
            raise UserError(
                f"language.model: {folder} is not a sentence-transformers model ({error})."
            ) from error
        self.words = config.words
        if self.words and self.model.transformers_model is None:
            raise UserError(f"{config.model} is not a transformer. Set language.words = false.")
        self._remembered = lru_cache(256)(self._encode)  # an evaluation repeats a few sentences
        check_encoder(self, config)

    def embed(self, sentences: Sequence[str]) -> Tensor:
        return kept(sentences, self._embed, self._identity)

    def _embed(self, sentences: Sequence[str]) -> Tensor:
        return self._remembered(tuple(sentences)).clone()

    def _encode(self, sentences: tuple[str, ...]) -> Tensor:
        if isinstance(tokenizer := self.model.tokenizer, PreTrainedTokenizerBase):
            check_sentences(sentences, tokenizer, self.model.max_seq_length, self.name)
        with torch.autocast("cpu", enabled=False):
            if self.words:
                return first_and_last(self.model.eval().transformers_model, tokenizer, sentences)
            return torch.from_numpy(self.model.encode(list(sentences), show_progress_bar=False))

    def fingerprint(self) -> str:
        return fingerprint(self.model, self.model.tokenizer.get_vocab())

    def _identity(self) -> str:
        """The fingerprint leaves out the pooling, which the model's description has."""
        return f"{self.fingerprint()} {self.model} {self.words}"
