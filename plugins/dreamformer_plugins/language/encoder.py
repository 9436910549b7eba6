"""Always embeds the text itself: a data set's embeddings may be another model's."""

import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.runtime.pretrained import locate
from dreamformer_plugins.language.batches import in_batches
from dreamformer_plugins.language.checks import check_encoder, check_sentences
from dreamformer_plugins.language.config import SentenceTransformerConfig
from dreamformer_plugins.language.fingerprint import fingerprint
from dreamformer_plugins.language.kept import kept, stamp
from dreamformer_plugins.language.words import first_and_last
from dreamformer_schemas.base import UserError

# Without these, the library pools and truncates by its own defaults, and not as the model does.
NEEDS = ("modules.json", "sentence_bert_config.json", "*_Pooling/config.json")


class SentenceEncoder(LanguageEncoder):
    """The model is loaded only for what has not been kept, since that takes seconds."""

    def __init__(self, config: SentenceTransformerConfig) -> None:
        self.name, self.words = config.model, config.words
        self.folder = folder = locate(config.model, needs=NEEDS)
        if not (folder / NEEDS[0]).exists() and any(any(folder.glob(each)) for each in NEEDS):
            raise UserError(f"language.model: {folder} lacks {NEEDS[0]}. Copy all of its files.")
        self._identity = f"{stamp(folder)} {self.words}"
        self._remembered = lru_cache(256)(self._kept)  # an evaluation repeats a few sentences
        check_encoder(self, config)

    @cached_property
    def model(self) -> Any:
        from sentence_transformers import SentenceTransformer
        from tqdm.autonotebook import tqdm
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker leaks
        try:
            # Whether it is loaded, and when, must not change the weights that others draw.
            with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
                model = SentenceTransformer(str(self.folder), device="cpu", local_files_only=True)
        except Exception as error:  # each file of a model has a loader with errors of its own
            raise UserError(
                f"language.model: {self.folder} is not a sentence-transformers model ({error})."
            ) from error
        if self.words and model.transformers_model is None:
            raise UserError(f"{self.name} is not a transformer. Set language.words = false.")
        return model

    def embed(self, sentences: Sequence[str]) -> Tensor:
        return self._remembered(tuple(sentences)).clone()

    def fingerprint(self) -> str:
        def digest() -> Tensor:
            found = fingerprint(self.model, self.model.tokenizer.get_vocab())
            return torch.tensor(list(bytes.fromhex(found)), dtype=torch.uint8)

        return bytes(kept(["fingerprint", self._identity], digest).tolist()).hex()

    def _kept(self, sentences: tuple[str, ...]) -> Tensor:
        return kept(["embeddings", self._identity, *sentences], lambda: self._encode(sentences))

    def _encode(self, sentences: tuple[str, ...]) -> Tensor:
        from transformers import PreTrainedTokenizerBase

        if isinstance(tokenizer := self.model.tokenizer, PreTrainedTokenizerBase):
            check_sentences(sentences, tokenizer, self.model.max_seq_length, self.name)
        with torch.autocast("cpu", enabled=False):
            if self.words:
                model = self.model.eval().transformers_model
                return in_batches(sentences, partial(first_and_last, model, tokenizer))
            return torch.from_numpy(self.model.encode(list(sentences), show_progress_bar=False))
