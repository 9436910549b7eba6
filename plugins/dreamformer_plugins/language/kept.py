"""The embeddings of a data set's sentences, kept on disk for the next command that needs them.

A whole list is kept as one file. An embedding's last bits depend on the others in its batch, so
keeping sentences one by one would make a run depend on what was embedded before it.
"""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import safetensors.torch
from huggingface_hub import constants
from safetensors import SafetensorError
from torch import Tensor

from dreamformer.runtime.files import replacing

FEWEST = 256  # fewer are embedded in a moment
MOST_BYTES = 2 << 30


def folder() -> Path:
    return Path(constants.HF_ASSETS_CACHE, "dreamformer", "sentences")


def kept(
    sentences: Sequence[str], embed: Callable[[Sequence[str]], Tensor], encoder: Callable[[], str]
) -> Tensor:
    """`embed(sentences)`. `encoder()` tells apart any two that would embed differently."""
    if len(sentences) < FEWEST:
        return embed(sentences)
    key = hashlib.sha256(json.dumps([encoder(), *sentences]).encode()).hexdigest()
    path = folder() / f"{key}.safetensors"
    with suppress(OSError, SafetensorError):
        embeddings = safetensors.torch.load(path.read_bytes())["embeddings"]
        with suppress(OSError):
            os.utime(path)
        return embeddings
    embeddings = embed(sentences).contiguous()
    with suppress(OSError):  # a shared cache may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(safetensors.torch.save({"embeddings": embeddings}))
        _discard_oldest()
    return embeddings


def _discard_oldest() -> None:
    files = {path: path.stat() for path in folder().glob("*.safetensors")}
    total = 0
    for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
        if total and total + files[path].st_size > MOST_BYTES:
            path.unlink(missing_ok=True)
        total += files[path].st_size
