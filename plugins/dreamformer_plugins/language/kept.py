"""What a language model has worked out, kept on disk for the next command that needs it.

A whole list is kept as one file. An embedding's last bits depend on the others in its batch, so
keeping its sentences one by one would make a run depend on what was embedded before it.
"""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import safetensors.torch
from huggingface_hub import constants
from safetensors import SafetensorError
from torch import Tensor

from dreamformer.runtime.files import replacing

MOST_BYTES, MOST_FILES = 2 << 30, 1000
LIBRARIES = ("dreamformer", "sentence-transformers", "transformers", "torch")


def folder() -> Path:
    return Path(constants.HF_ASSETS_CACHE, "dreamformer", "sentences")


def stamp(model: Path) -> str:
    """Changes with the libraries and with any file in a model's folder, which it does not read."""
    files = ((path, path.stat()) for path in sorted(model.resolve().rglob("*")) if path.is_file())
    marks = [(str(path), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in files]
    return repr((marks, [version(each) for each in LIBRARIES]))


def kept(key: Sequence[str], compute: Callable[[], Tensor]) -> Tensor:
    """`compute()`. The key tells apart any two that would differ."""
    path = folder() / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()}.safetensors"
    with suppress(OSError, SafetensorError):
        values = safetensors.torch.load(path.read_bytes())["values"]
        with suppress(OSError):
            os.utime(path)
        return values
    values = compute().contiguous()
    with suppress(OSError):  # a shared cache may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(safetensors.torch.save({"values": values}))
        _discard_oldest()
    return values


def _discard_oldest() -> None:
    files = {path: path.stat() for path in folder().glob("*.safetensors")}
    # Small files go first, or a server's many sentences would push out a data set's.
    by_size = sorted(files, key=lambda path: (files[path].st_size, files[path].st_mtime_ns))
    for path in by_size[:-MOST_FILES]:
        path.unlink(missing_ok=True)
        del files[path]
    total = 0
    for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
        if total and total + files[path].st_size > MOST_BYTES:
            path.unlink(missing_ok=True)
        total += files[path].st_size
