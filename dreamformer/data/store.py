"""The frame store: a JSON manifest, and one raw file for each field of each episode."""

import mmap
import os
from collections.abc import Sequence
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

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        if not (path / MANIFEST).exists() and (path / PLAN).exists():
            read_json(path / PLAN, StorePlan)
            raise UserError(
                f"{path} is an unfinished store. Run the command that began it again to finish it."
            )
        self.manifest = read_json(path / MANIFEST, StoreManifest)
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
        findings = []
        if episode == 0 and content_hash(self.index, self.manifest.checksums) != self.fingerprint():
            message = f"{self.path / MANIFEST} has changed since it was written. {REMEDY}"
            findings.append(Finding(severity="fault", kind="checksum", message=message))
        for name in self._fields:
            path = field_file(episode_folder(self.path, episode), name)
            if path.exists() and digest(path) != self.manifest.checksums[episode].get(name):
                message = f"{path} has changed since it was written. {REMEDY}"
                findings.append(
                    Finding(severity="fault", kind="checksum", message=message, episode=episode)
                )
        return findings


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
