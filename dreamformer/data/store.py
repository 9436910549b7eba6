"""The frame store: a JSON manifest, and one raw file for each field of each episode."""

import mmap
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from dreamformer.data.identity import content_hash
from dreamformer.data.layout import episode_of
from dreamformer.interfaces.data_source import DataSource, Frames, fields_of
from dreamformer.runtime.files import digest, read_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.store import Finding, StoreManifest, StorePlan

MANIFEST = "store.json"
PLAN = "plan.json"
# On Linux, all the pages of a read are mapped by one call, and not by a fault for each.
AT_ONCE = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
PICTURE_BYTES_REVIEWED = 1 << 28
REMEDY = "Restore it from a copy, or make the store again in a new folder."


def episode_folder(store: Path, number: int) -> Path:
    return store / "episodes" / f"{number:06d}"


def field_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.bin"


def wrong_sizes(folder: Path, spec: DataSpec, frames: int) -> list[str]:
    """What is wrong with an episode's files, as far as their sizes tell."""
    wrong = []
    for name, field in fields_of(spec).items():
        path, expected = field_file(folder, name), frames * field.nbytes
        try:
            if (size := path.stat().st_size) != expected:
                state = "truncated" if size < expected else "too long"
                wrong.append(f"{path} is {state}: it has {size:,} bytes, not {expected:,}.")
        except FileNotFoundError:
            wrong.append(f"{path} is missing.")
    return wrong


class Store(DataSource):
    """A finished store.

    Each read maps just the frames that it copies, and keeps nothing. So threads share no state,
    and memory, maps and file handles do not grow with the data.
    """

    quick_vectors = True

    def __init__(self, path: Path, manifest: StoreManifest | None = None) -> None:
        """A writer gives the `manifest` that it has yet to write."""
        self.path = path.absolute()
        if not manifest and not (path / MANIFEST).exists() and (path / PLAN).exists():
            read_json(path / PLAN, StorePlan)
            raise UserError(
                f"{path} is an unfinished store. Run the command that began it again to finish it."
            )
        self.manifest = manifest or read_json(path / MANIFEST, StoreManifest)
        self.index = self.manifest.index
        self.frame_rate = self.manifest.frame_rate
        self._fields = fields_of(self.index.spec)
        self.findings = [
            Finding(severity="fault", kind="file-size", message=f"{wrong} {REMEDY}", episode=number)
            for number, episode in enumerate(self.index.episodes)
            for wrong in wrong_sizes(
                episode_folder(path, number), self.index.spec, episode.stop - episode.start
            )
        ] + list(self.manifest.warnings)
        if self._is_edited():
            self.findings.append(_changed(path / MANIFEST))

    @staticmethod
    def recognises(path: Path) -> bool:
        return (path / MANIFEST).exists() or (path / PLAN).exists()

    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        episode_of(self.index, start, stop)  # before anything is allocated
        frames = {name: self._fields[name].empty(stop - start) for name in fields}
        self.read_into(start, stop, frames)
        return frames

    def read_into(self, start: int, stop: int, out: Frames) -> None:
        number = episode_of(self.index, start, stop)
        folder, first = episode_folder(self.path, number), start - self.index.episodes[number].start
        for name, values in out.items():
            size = self._fields[name].nbytes
            mapped = _map(field_file(folder, name), first * size, (stop - start) * size)
            values[:] = mapped.view(self._fields[name].dtype).reshape(values.shape)

    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    def describe(self, start: int, stop: int) -> str:
        number = episode_of(self.index, start, stop)
        first = self.index.episodes[number].start
        return f"frames {start - first}-{stop - first - 1} of episode {number}"

    def check(self, episode: int, vectors: Frames) -> list[Finding]:
        return self._changed((episode, name) for name in self._fields)

    @classmethod
    def review(cls, data: DataSource) -> list[Finding]:
        """The checksums of all numbers, and of the newest pictures, as an edited file is."""
        assert isinstance(data, Store)
        files = [(n, name) for n in range(len(data.index.episodes)) for name in data._fields]
        status = {each: path.stat() for each in files if (path := data._file(*each)).exists()}
        chosen, room = [], PICTURE_BYTES_REVIEWED
        for each in sorted(status, key=lambda each: -status[each].st_mtime_ns):
            size = status[each].st_size * (each[1] in data.index.spec.cameras)
            if size <= room:
                chosen.append(each)
                room -= size
        return data._changed(sorted(chosen))

    def _file(self, episode: int, name: str) -> Path:
        return field_file(episode_folder(self.path, episode), name)

    def _changed(self, files: Iterable[tuple[int, str]]) -> list[Finding]:
        return [
            _changed(path, episode)
            for episode, name in files
            if (path := self._file(episode, name)).exists()
            and digest(path) != self.manifest.checksums[episode].get(name)
        ]

    def _is_edited(self) -> bool:
        """The fingerprint leaves out the frame rate, which the plan also has."""
        plan = read_json(self.path / PLAN, StorePlan) if (self.path / PLAN).exists() else None
        other_rate = plan is not None and plan.frame_rate != self.frame_rate
        return other_rate or content_hash(self.index, self.manifest.checksums) != self.fingerprint()


def _changed(path: Path, episode: int | None = None) -> Finding:
    message = f"{path} has changed since it was written. {REMEDY}"
    return Finding(severity="fault", kind="checksum", message=message, episode=episode)


def _map(path: Path, offset: int, size: int) -> np.ndarray:
    slack = offset % mmap.ALLOCATIONGRANULARITY
    try:
        with path.open("rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size < offset + size:
                raise UserError(f"{path} is truncated. {REMEDY}")
            mapped = mmap.mmap(
                file.fileno(), slack + size, AT_ONCE, mmap.PROT_READ, offset=offset - slack
            )
    except FileNotFoundError:
        raise UserError(f"{path} is missing. {REMEDY}") from None
    return np.frombuffer(mapped, np.uint8, size, slack)
