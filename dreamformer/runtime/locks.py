"""Locks that keep a second process out of a folder."""

import errno
import fcntl
import logging
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from filelock import FileLock, SoftFileLease, Timeout

from dreamformer.runtime.disks import writing
from dreamformer_schemas.base import UserError

NO_FLOCK = (errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK)
LEASE_SECONDS = 60.0

log = logging.getLogger(__name__)


@contextmanager
def locked(path: Path, busy: str = "", wait: float = -1) -> Iterator[None]:
    """Hold the lock at `path`, which ends with its process, to write in the folder around it.

    If another process still has it after `wait` seconds, `busy` is the error's message.
    """
    with writing(f"in {path.parent}"), _acquire(path, busy, wait):
        yield


def _acquire(path: Path, busy: str, wait: float) -> AbstractContextManager[object]:
    path.parent.mkdir(parents=True, exist_ok=True)
    if _has_flock(path.parent):
        try:
            return FileLock(path).acquire(timeout=wait)
        except Timeout:
            raise UserError(busy) from None
    # The library's own fallback never frees the lock of a process on another machine.
    began = time.monotonic()
    while True:
        with suppress(Timeout):
            return _lease(path)
        if 0 <= wait <= time.monotonic() - began:
            raise UserError(f"{busy} If there is no such process, delete {path}.")
        time.sleep(0.1)


def _has_flock(folder: Path) -> bool:
    with TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX)
        except OSError as error:
            return error.errno not in NO_FLOCK
    return True


def _lease(path: Path) -> AbstractContextManager[object]:
    """A file that its holder keeps touching. On the holder's machine, its process id decides."""
    with suppress(FileNotFoundError):
        if not path.stat().st_size:  # left by `flock`, unless a holder is about to sign it
            time.sleep(1)
            if not path.stat().st_size:
                path.unlink()
    lease = SoftFileLease(
        path,
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=LEASE_SECONDS / 30,
        on_compromise=lambda _: _give_way(path),
    )
    wait = 0.0  # a lease expires only while it is watched, so a paused process here keeps its own
    if (owner := lease.owner) and owner.hostname != _this_machine():
        wait = 1.25 * LEASE_SECONDS
        log.info("Waiting up to %.0f s for a sign of life from the holder of %s.", wait, path)
    return lease.acquire(timeout=wait)


def _this_machine() -> str | None:
    """As a lease records it, which tells containers of one host name apart."""
    with TemporaryDirectory() as folder, SoftFileLease(Path(folder, "lease")) as lease:
        return lease.owner.hostname if lease.owner else None


def _give_way(path: Path) -> None:
    """End at once: saving on the way out would overwrite the new holder's work."""
    log.error("Error: this process has lost the lock %s to another, and so it ends.", path)
    os._exit(1)
