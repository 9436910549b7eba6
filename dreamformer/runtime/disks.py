"""A full disk or quota, as an error that names the place and the remedy."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dreamformer_schemas.base import UserError

FULL = (errno.ENOSPC, errno.EDQUOT)
# Some writers give only words: `copytree`, libraries in Rust, NumPy and `tempfile`.
WORDS = (*map(os.strerror, FULL), r"\d+ requested and \d+ written", "No usable temporary directory")


class FullDisk(OSError, UserError):
    def __str__(self) -> str:
        return (
            f"There is no room to write {self.filename} ({self.strerror}). Free some space there, "
            "or use another disk, and run the command again."
        )


@contextmanager
def writing(place: Path | str) -> Iterator[None]:
    """Blame a full disk on `place`, unless the error names a file. A failed `write` names none."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in FULL:
            named = (
                error.filename2 or error.filename or _suspects(place)
            )  # a copy's source is first
            raise FullDisk(error.errno, os.strerror(error.errno), str(named)) from error
        if re.search("|".join(WORDS), str(error)):
            raise FullDisk(errno.ENOSPC, "the disk seems full", _suspects(place)) from error
        raise


def _suspects(place: Path | str) -> str:
    """Libraries and simulators write temporary files in the middle of anything."""
    scratch = (os.environ.get("TMPDIR", "/tmp"), "/dev/shm")
    full = [
        each for each in scratch if Path(each).is_dir() and shutil.disk_usage(each).free < 2**20
    ]
    return ", or ".join([str(place), *(f"temporary files in {each}" for each in full)])
