"""Every frame encoded once, so that what trains on latents never reads an image."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dreamformer.interfaces.data_source import DataSource, Field, Frames
from dreamformer.interfaces.tokenizer import Tokenizer
from dreamformer.runtime.devices import autocast
from dreamformer.runtime.files import replacing
from dreamformer.runtime.processes import Processes
from dreamformer.runtime.progress import progress
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION
from dreamformer_schemas.parts import TokenizerConfig

CODE = "code"
VERSION = 1
PIECE = 4096  # frames: the most that one process loses when it is killed
PIXELS_PER_PASS = 2**21

log = logging.getLogger(__name__)


class Latents(DataSource):
    """`source` with one more field, `CODE`, which is encoded as it is read."""

    def __init__(self, source: DataSource, tokenizer: TokenizerConfig) -> None:
        self.source, self.index = source, source.index
        self.fields, latent = tokenizer.fields(self.index.spec), tokenizer.latent(self.index.spec)
        if isinstance(source, Latents):  # of the tokenizer's frozen part
            self.fields = (CODE,)
        kind, width = (np.int32, 1) if latent.vocabulary else (np.float16, latent.width)
        code = (CODE, kind, (latent.tokens, width))
        self.dtype = np.dtype([code, (ACTION, np.float32, (self.index.spec.action_size,))])

    def fill(self, tokenizer: Tokenizer, processes: Processes) -> None:
        """Called before any code is read, with a tokenizer that has finished learning."""
        self.tokenizer, self.device = deepcopy(tokenizer).eval(), processes.device
        kind = self.device.type
        lowered = torch.is_autocast_enabled(kind)  # which a reader's thread does not inherit
        self.precision = torch.get_autocast_dtype(kind) if lowered else torch.float32

    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        frames = self.source.read(start, stop, [name for name in fields if name != CODE])
        if CODE in fields:
            with autocast(self.device, self.precision):
                frames[CODE] = self._encode(self.tokenizer, start, stop, self.device)[CODE]
        return frames

    def layout(self) -> dict[str, Field]:
        return self.source.layout() | {CODE: Field(self.dtype[CODE].base, self.dtype[CODE].shape)}

    def fingerprint(self) -> str:
        return self.source.fingerprint()

    @torch.no_grad()
    def _encode(
        self, tokenizer: Tokenizer, start: int, stop: int, device: torch.device
    ) -> NDArray[Any]:
        cameras = self.index.spec.cameras
        frames_per_pass = max(1, PIXELS_PER_PASS // sum(h * w for h, w in cameras.values()))
        rows = np.empty(stop - start, self.dtype)
        for first in range(start, stop, frames_per_pass):
            last = min(first + frames_per_pass, stop)
            frames = self.source.read(first, last, [*self.fields, ACTION])
            views = {name: torch.tensor(frames[name], device=device)[None] for name in self.fields}
            part = rows[first - start : last - start]
            code = tokenizer.encode(views)[0]
            part[CODE] = (code.half() if code.is_floating_point() else code).cpu().numpy()
            if not (finite := np.isfinite(part[CODE]).all((1, 2))).all():
                frame = first + int(finite.argmin())
                raise UserError(
                    f"The latent of {self.source.describe(frame, frame + 1)} is beyond what fp16 "
                    "holds. Look for a spike in the readings there, and mend it or leave it out."
                )
            part[ACTION] = frames[ACTION]
        return rows


class LatentCache(Latents):
    """Each frame is encoded once, and kept under a hash of the data and the weights."""

    indexed = frozenset({CODE, ACTION})

    def __init__(
        self, source: DataSource, tokenizer: TokenizerConfig, weights: str, folder: Path
    ) -> None:
        super().__init__(source, tokenizer)
        data = source.source if isinstance(source, Latents) else source
        self.key = hashlib.sha256(f"{VERSION} {weights} {data.fingerprint()}".encode()).hexdigest()
        self.folder, self.path = folder, folder / f"{self.key}.npy"

    @cached_property
    def _rows(self) -> NDArray[Any]:
        return np.asarray(np.load(self.path, mmap_mode="r"))

    def read_into(self, start: int, stop: int, out: Frames) -> None:
        rows = self._rows[start:stop]
        for name in out.keys() & {CODE, ACTION}:
            out[name][:] = rows[name]
        if others := {name: out[name] for name in out.keys() - {CODE, ACTION}}:
            self.source.read_into(start, stop, others)

    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        cached = {name: self._rows[start:stop][name] for name in fields if name in (CODE, ACTION)}
        others = [name for name in fields if name not in cached]
        return cached | (self.source.read(start, stop, others) if others else {})

    def take(self, frames: NDArray[np.int64], field: str) -> NDArray[Any]:
        if field in (CODE, ACTION):
            return np.asarray(self._rows[field][frames])
        return self.source.take(frames, field)

    def fingerprint(self) -> str:
        return self.key

    def fill(self, tokenizer: Tokenizer, processes: Processes) -> None:
        """Encode whatever is missing. The processes share the work."""
        if processes.on_main(self._discard_stale):
            return
        spans = [
            (start, min(start + PIECE, episode.stop))
            for episode in self.index.episodes
            for start in range(episode.start, episode.stop, PIECE)
        ]
        mine = spans[processes.rank :: processes.count]
        with progress("Encoding frames", len(mine), visible=processes.is_main) as report:
            for done, (start, stop) in enumerate(mine, 1):
                if not self._is_whole(self._piece(start), stop - start):
                    with replacing(self._piece(start)) as scratch:
                        np.save(scratch, self._encode(tokenizer, start, stop, processes.device))
                report(done)
        processes.wait()
        processes.on_main(lambda: self._join([start for start, _ in spans]))

    def is_filled(self) -> bool:
        return self._is_whole(self.path, self.index.frames)

    def has_room(self) -> bool:
        """For its pieces, some of which may be there, and the file that joins them."""
        if self.is_filled():
            return True
        need = 2 * self.index.frames * self.dtype.itemsize
        held = sum(path.stat().st_size for path in (self.folder / self.key).glob("*.npy"))
        disk = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        if short := need > held + shutil.disk_usage(disk).free:
            log.warning(
                "There is no room in %s for %.1f GB of latents, so each batch is encoded afresh, "
                "which is slower.",
                *(self.folder, need / 1e9),
            )
        return not short

    def _piece(self, start: int) -> Path:
        return self.folder / self.key / f"{start}.npy"

    def _is_whole(self, path: Path, frames: int) -> bool:
        try:
            rows = np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError):
            return False
        return bool(rows.shape == (frames,) and rows.dtype == self.dtype)

    def _discard_stale(self) -> bool:
        """Whether the cache is ready."""
        ready = self.is_filled()
        keep = self.path if ready else self.folder / self.key
        for path in set(self.folder.glob("*")) - {keep}:
            if path.suffix == ".npy" and not path.name.startswith("."):
                log.warning("The latent cache %s is stale or damaged; it is made again.", path)
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if not ready:
            keep.mkdir(parents=True, exist_ok=True)
        return ready

    def _join(self, starts: Sequence[int]) -> None:
        header = {"descr": self.dtype.descr, "fortran_order": False, "shape": (self.index.frames,)}
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for start in starts:
                file.write(np.load(self._piece(start)).tobytes())
        shutil.rmtree(self.folder / self.key)


def latents_of(source: DataSource, config: TokenizerConfig, weights: str, folder: Path) -> Latents:
    cache = LatentCache(source, config, weights, folder)
    return cache if config.cache and cache.has_room() else Latents(source, config)
