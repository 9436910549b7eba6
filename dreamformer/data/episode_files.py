"""Checking one episode and writing its files, a piece at a time."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from dreamformer.data.limits import stray_values
from dreamformer.data.store import field_file, wrong_sizes
from dreamformer.interfaces.data_source import Frames, fields_of
from dreamformer.runtime.files import read_json, write_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Label, Subset
from dreamformer_schemas.store import EpisodeRecord, Finding

RECORD = "episode.json"
SCRATCH = ".partial-"


@dataclass(frozen=True)
class NewEpisode:
    """An episode to write. Its labels count frames from its own start."""

    pieces: Iterable[Mapping[str, ArrayLike]]
    """Consecutive stretches of frames, each with every field as (T, ...). One is enough."""
    labels: Sequence[Label] = ()
    subset: Subset = "training"
    scene: str | None = None
    warnings: Sequence[Finding] = ()
    """To keep with it. Read after the last piece, so making the pieces may add to them."""
    attempt: bool = False
    failures: Sequence[Label] = ()


@contextmanager
def scratch_beside(folder: Path) -> Iterator[Path]:
    """A folder of a name that no other process has, since a killed run's workers linger briefly."""
    scratch = folder.with_name(f"{SCRATCH}{uuid.uuid4().hex}")
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_episode(folder: Path, spec: DataSpec, episode: NewEpisode, title: str) -> EpisodeRecord:
    """Fill `folder` with an episode, which error messages call `title`."""
    if episode.subset not in get_args(Subset):
        raise UserError(f"{title}: subset is {episode.subset!r}; use 'training' or 'validation'.")
    if episode.scene is not None and not re.fullmatch("[A-Z]", episode.scene):
        raise UserError(f"{title}: scene is {episode.scene!r}; use one capital letter, or None.")
    hashers = {name: hashlib.sha256() for name in fields_of(spec)}
    frames = 0
    with ExitStack() as stack:
        files = {name: stack.enter_context(field_file(folder, name).open("wb")) for name in hashers}
        for piece in episode.pieces:
            arrays = conform(piece, spec, title, frames)
            for name, values in arrays.items():
                hashers[name].update(values.data)
                files[name].write(values.data)
            frames += len(values)
        for file in files.values():
            file.flush()
            os.fsync(file.fileno())
    if not frames:
        raise UserError(f"{title} has no frames.")
    for label in episode.labels:
        if not label.start < label.stop <= frames:
            raise UserError(
                f"{title}: the label {label.text!r} has start {label.start} and stop {label.stop}, "
                f"and needs start < stop <= {frames}. Count from the episode's own first frame."
            )
    record = EpisodeRecord(
        frames=frames,
        subset=episode.subset,
        scene=episode.scene,
        labels=tuple(episode.labels),
        attempt=episode.attempt,
        failures=tuple(episode.failures),
        checksums={name: hasher.hexdigest() for name, hasher in hashers.items()},
        warnings=tuple(episode.warnings),
    )
    write_json(folder / RECORD, record)
    return record


def written_episode(folder: Path, spec: DataSpec) -> EpisodeRecord | None:
    """The record of the episode in `folder`, if all of it is there."""
    if not (folder / RECORD).exists():
        return None
    record = read_json(folder / RECORD, EpisodeRecord)
    return None if wrong_sizes(folder, spec, record.frames) else record


def conform(piece: Mapping[str, ArrayLike], spec: DataSpec, title: str, first: int = 0) -> Frames:
    """Frames as they are stored. `first` is the number of the first one in its episode."""
    fields = fields_of(spec)
    if piece.keys() != fields.keys():
        raise UserError(f"{title} has the fields {sorted(piece)}; the spec has {sorted(fields)}.")
    frames = {}
    for name, field in fields.items():
        try:
            values = np.asarray(piece[name])
        except ValueError:
            raise UserError(f"{title}: the frames of {name} differ in shape.") from None
        if values.shape[1:] != field.shape:
            wanted = ", ".join(map(str, ("T", *field.shape)))
            raise UserError(f"{title}: {name} has shape {values.shape}, and needs ({wanted}).")
        if name in spec.cameras and values.dtype != np.uint8:
            raise UserError(f"{title}: {name} is {values.dtype}; give RGB images as uint8, 0-255.")
        if values.dtype.kind not in "fiub":
            raise UserError(f"{title}: {name} is {values.dtype}; give real numbers.")
        with np.errstate(over="ignore"):
            frames[name] = values = np.ascontiguousarray(values, field.dtype)
        if name not in spec.cameras and not (finite := np.isfinite(values).all(1)).all():
            raise UserError(
                f"{title}: {name} is not finite at frame {first + finite.argmin()}. Mend the "
                f"value, or end the episode before it."
            )
    lengths = {name: len(values) for name, values in frames.items()}
    if len(set(lengths.values())) > 1:
        raise UserError(f"{title}: every field needs one row for each frame, but has {lengths}.")
    return frames


def stray_actions(actions: np.ndarray, spec: DataSpec) -> np.ndarray:
    """(T, A) -> (T,): the actions that `spec` does not allow."""
    return np.asarray(stray_values(actions, spec).any(1))
