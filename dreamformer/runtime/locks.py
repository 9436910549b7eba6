"""Locks that keep a second process out of a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dreamformer_schemas.base import UserError


@contextmanager
def locked(path: Path, busy: str = "", wait: float = -1) -> Iterator[None]:
    """Hold the lock at `path`, which ends with its process.

    If another process still has it after `wait` seconds, `busy` is the error's message.
    """
    try:
        held = FileLock(path).acquire(timeout=wait)
    except Timeout:
        raise UserError(busy) from None
    with held:
        yield
