"""One split's files, whether they lie in a folder or in a zip."""

import io
import os
from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import numpy as np

from dreamformer.data.layout import runs
from dreamformer_plugins.calvin.dataset.config import EPISODE_INDEX, FRAME_NAME, SUBSETS
from dreamformer_plugins.calvin.dataset.zip_directory import Member, members, read_member
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Subset

LABEL_FILE = "auto_lang_ann.npy"
LARGEST_FRAME = 1 << 26  # bytes; a released frame has about 400,000
LARGEST_FILE = 1 << 30


class SplitFolder(ABC):
    where: PurePosixPath
    """The folder's path, as messages give it."""
    names: set[str]
    """The files that are not frames, those of subfolders among them."""
    present: list[tuple[int, int]]
    """The (start, stop) of each unbroken run of frame numbers."""
    digits: int

    @property
    def subset(self) -> Subset:
        return "validation" if self.where.name == "validation" else "training"

    def frame_name(self, number: int) -> str:
        return f"episode_{number:0{self.digits}d}.npz"

    def describe(self, start: int, stop: int) -> str:
        last = f" to {self.frame_name(stop - 1)}" if stop - start > 1 else ""
        return f"{self.where / self.frame_name(start)}{last}"

    @abstractmethod
    def open_frame(self, number: int) -> BinaryIO: ...

    @abstractmethod
    def read(self, name: str) -> bytes:
        """One of `names`. Raises ValueError if it is damaged or too large."""


class _Numbers:
    """Sorts file names into frames and others. Millions of names are never held."""

    def __init__(self) -> None:
        self.values = array("q")
        self.digits = 15

    def take(self, name: str) -> bool:
        if match := FRAME_NAME.fullmatch(name):
            self.values.append(int(match[1]))
            self.digits = min(self.digits, len(match[1]))
        return match is not None


class DiskFolder(SplitFolder):
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
        self.where = PurePosixPath(self.path)
        numbers = _Numbers()
        with os.scandir(path) as entries:
            others = [entry.name for entry in entries if not numbers.take(entry.name)]
        self.names = set(others)
        for name in others:
            if name.startswith("lang_") or name == ".hydra":
                self.names |= {f"{name}/{file.name}" for file in (path / name).glob("*")}
        self.present = runs(np.unique(np.asarray(numbers.values)))
        self.digits = numbers.digits if numbers.values else 7

    def open_frame(self, number: int) -> BinaryIO:
        return (self.path / self.frame_name(number)).open("rb")

    def read(self, name: str) -> bytes:
        if (size := (self.path / name).stat().st_size) > LARGEST_FILE:
            raise ValueError(f"it has {size:,} bytes, and the limit is {LARGEST_FILE:,}")
        return (self.path / name).read_bytes()


class ZipFolder(SplitFolder):
    def __init__(
        self,
        path: Path,
        folder: str,
        numbers: _Numbers,
        rows: "array[int]",
        files: dict[str, Member],
    ) -> None:
        self.path = path.absolute()
        self.where = PurePosixPath(self.path, folder.lstrip("/"))
        prefix = f"{folder}/" if folder else ""
        self._files = {n.removeprefix(prefix): m for n, m in files.items() if n.startswith(prefix)}
        self.names = set(self._files)
        # Of two members with one name the later counts, as in unzipping.
        self._numbers, order = np.unique(np.asarray(numbers.values)[::-1], return_index=True)
        self._members = np.asarray(rows).reshape(-1, 5)[::-1][order]
        self.present = runs(self._numbers)
        self.digits = numbers.digits if numbers.values else 7

    def open_frame(self, number: int) -> BinaryIO:
        row = np.searchsorted(self._numbers, number)
        if row == len(self._numbers) or self._numbers[row] != number:
            raise FileNotFoundError
        return io.BytesIO(read_member(self.path, self._members[row].tolist(), LARGEST_FRAME))

    def read(self, name: str) -> bytes:
        return read_member(self.path, self._files[name], LARGEST_FILE)


def split_folders(path: Path) -> list[SplitFolder]:
    """The folders of a root, a split or a zip: training first."""
    if path.is_file():
        return _zip_folders(path)
    splits = [path / name for name in SUBSETS if (path / name).is_dir()]
    return [DiskFolder(folder) for folder in splits or [path]]


def _zip_folders(path: Path) -> list[SplitFolder]:
    numbers: dict[str, _Numbers] = defaultdict(_Numbers)
    rows: dict[str, array[int]] = defaultdict(lambda: array("q"))
    files = {}
    for name, member in members(path):
        folder, _, base = name.rpartition("/")
        if numbers[folder].take(base):
            rows[folder].extend(member)
        elif base.endswith((".npy", ".yaml")):
            files[name] = member
    indexed = {name.rpartition("/")[0] for name in files if name.endswith(f"/{EPISODE_INDEX}")}
    found = sorted(indexed | set(rows))
    places = [PurePosixPath(folder) for folder in found]
    if len(found) > 1 and places != [places[0].parent / name for name in SUBSETS]:
        raise UserError(
            f"{path} holds more than one data set ({', '.join(found[:4])}). Unpack it, and name "
            f"one of them."
        )
    return [ZipFolder(path, folder, numbers[folder], rows[folder], files) for folder in found]
