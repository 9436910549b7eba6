"""One frame: an `.npz` file, of which only the arrays asked for are unpacked."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from dreamformer.interfaces.data_source import Field
from dreamformer_plugins.calvin.dataset.folders import LARGEST_FRAME, SplitFolder
from dreamformer_plugins.calvin.dataset.npy import read_numbers
from dreamformer_plugins.calvin.robot import GRIPPER, SPEC
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataSpec, Origin

ACTION_KEY = "rel_actions"
FLOAT32_MAX = np.finfo(np.float32).max


def spec_of(folder: SplitFolder, number: int) -> DataSpec:
    """The fields that this frame has, of those that are used. Repacks drop some."""
    with _opened(folder, number) as npz:
        keys = {name.removesuffix(".npy") for name in npz.namelist()}
        if ACTION_KEY not in keys or keys.isdisjoint(SPEC.cameras):
            raise UserError(
                f"{folder.describe(number, number + 1)} has {', '.join(sorted(keys))}. CALVIN's "
                f"frames have {ACTION_KEY} and {' or '.join(SPEC.cameras)}. Write other data to a "
                f"store with dreamformer.data.writer.new_store."
            )
        cameras = {key: _array(npz, key).shape for key in SPEC.cameras if key in keys}
        vectors = {key: _array(npz, key).size for key in SPEC.vectors if key in keys}
        for key, shape in cameras.items():
            if shape[2:] != (3,):
                raise ValueError(f"{key} has shape {shape}, not (height, width, 3)")
        size = _array(npz, ACTION_KEY).size
        spec = DataSpec(
            cameras={key: (shape[0], shape[1]) for key, shape in cameras.items()},
            vectors=vectors,
            action_size=size,
            binary_actions=(GRIPPER,) if size == SPEC.action_size else (),
        )
    sensors = tuple(key for key in SPEC.sensors or () if key in vectors)
    return spec if other_robot(spec) else spec.changed(actions=SPEC.actions, sensors=sensors)


def other_robot(spec: DataSpec) -> str | None:
    """How the widths differ from CALVIN's, if they do. Repacks only drop fields and resize."""
    ours = SPEC.vectors | {ACTION_KEY: SPEC.action_size}
    theirs = spec.vectors | {ACTION_KEY: spec.action_size}
    keys = [key for key in ours if theirs.get(key, ours[key]) != ours[key]]
    said = [f"{key} has {theirs[key]} values, and CALVIN's has {ours[key]}" for key in keys]
    return "; ".join(said) or None


def calvin_origin(spec: DataSpec) -> Origin:
    resized = {
        key: SPEC.cameras[key] for key in spec.cameras if spec.cameras[key] != SPEC.cameras[key]
    }
    return Origin(simulator="calvin", renderer="egl", actions="achieved", rendered_at=resized)


def read_frame(
    folder: SplitFolder, number: int, fields: Mapping[str, Field]
) -> dict[str, NDArray[Any]]:
    frame = {}
    with _opened(folder, number) as npz:
        for name, field in fields.items():
            key = ACTION_KEY if name == ACTION else name
            frame[name] = values = _array(npz, key)
            if values.shape != field.shape:
                raise ValueError(f"{key} has shape {values.shape}, not {field.shape}")
            if name in SPEC.cameras and values.dtype != np.uint8:
                raise ValueError(f"{key} is {values.dtype}, not uint8")
            if name not in SPEC.cameras and not (np.abs(values) <= FLOAT32_MAX).all():
                raise ValueError(f"{key} is not finite")
    return frame


def _array(npz: ZipFile, key: str) -> NDArray[Any]:
    try:
        member = npz.getinfo(f"{key}.npy")
    except KeyError:
        raise ValueError(f"it has no {key}") from None
    if member.file_size > LARGEST_FRAME:
        raise ValueError(f"{key} claims {member.file_size:,} bytes; the limit is {LARGEST_FRAME:,}")
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise ValueError(f"{key} is packed in a way that NumPy does not use")
    with npz.open(member) as file:
        return read_numbers(file, member.file_size)


@contextmanager
def _opened(folder: SplitFolder, number: int) -> Iterator[ZipFile]:
    try:
        with folder.open_frame(number) as file, ZipFile(file) as npz:
            yield npz
    except FileNotFoundError:
        raise UserError(f"{folder.describe(number, number + 1)} is missing.") from None
    except (ValueError, OSError, EOFError, RuntimeError, BadZipFile, zlib.error) as error:
        raise UserError(
            f"{folder.describe(number, number + 1)} cannot be read: {error}. Restore it from the "
            f"download; `dreamformer data info` finds all such frames."
        ) from error
