"""Finding a data set's files, and saying what is wrong with one."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import av
import pyarrow as pa
from pydantic import ValidationError

from dreamformer_schemas.base import UserError

POINTER = b"version https://git-lfs"
PLACEHOLDER = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")
END_BYTES = 1 << 16


def inside(root: Path, name: str, given_by: Path) -> Path:
    """Judged by the name alone: in the Hugging Face cache, every file is a link to elsewhere."""
    path = Path(os.path.normpath(root / name))
    if not path.is_relative_to(root):
        raise UserError(
            f"{given_by} names {name}, which is outside the data set's folder, and so is not "
            "read. Move the file inside, and mend that path."
        )
    return path


def filled(template: str, values: Mapping[str, int | str]) -> str:
    """Not `str.format`, which would follow attributes and pad to any width."""
    name = PLACEHOLDER.sub(lambda match: format(values[match[1]], match[2] or ""), template)
    if "{" in PLACEHOLDER.sub("", template) or "\0" in name:
        raise ValueError(f"the path {template!r} is not a template that LeRobot writes")
    return name


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong in the block is blamed on this file."""
    try:
        yield
    except (
        OSError,
        ValueError,
        TypeError,
        LookupError,
        RecursionError,
        av.FFmpegError,
        pa.ArrowException,
    ) as error:
        raise UserError(_diagnosis(path, error)) from error


def _diagnosis(path: Path, error: Exception) -> str:
    if not path.exists():
        return f"{path} is missing. Finish the download, or copy the data set again."
    if path.is_file() and _ends(path).startswith(POINTER):
        return (
            f"{path} is a Git LFS pointer, not the data. Run `git lfs pull` in the data set's "
            "folder, or download it with `hf download`."
        )
    cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return f"{path} cannot be used: {cause.rstrip('.')}. Mend it, or download it again."


def sketch(path: Path) -> str:
    """A hash of a file's size and ends. One end of a video or a table indexes all of it."""
    if not path.is_file():
        return ""
    return hashlib.sha256(b"%d" % path.stat().st_size + _ends(path)).hexdigest()


def stamp(path: Path) -> tuple[int, int]:
    """Part of the key of whatever is cached of a file."""
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _ends(path: Path) -> bytes:
    with path.open("rb") as file:
        head = file.read(END_BYTES)
        file.seek(max(len(head), path.stat().st_size - END_BYTES))
        return head + file.read()
