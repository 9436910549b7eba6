"""From the robot's units to what the networks see, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer_schemas.data import ACTION, ActionDimension, DataSpec
from dreamformer_schemas.scaling import Affine, Scaling

FARTHEST_READING = 4  # reaches from its centre: room to extrapolate, and a bound on a spike


def normalise(frames: Frames, scaling: Scaling | None) -> Frames:
    """Fields (..., width) in the robot's units. Actions need the readings that they follow."""
    if scaling is None:
        return frames
    seen = dict(frames)
    for name in scaling.readings.keys() & frames.keys():
        seen[name] = _to_unit(frames[name], scaling.readings[name], FARTHEST_READING)
    if ACTION in frames:
        seen[ACTION] = _to_unit(frames[ACTION] - _followed(frames, scaling), scaling.actions, 1)
    return seen


def to_robot(
    actions: NDArray[Any], readings: Mapping[str, NDArray[Any]], scaling: Scaling | None
) -> NDArray[np.float32]:
    """A network's actions (..., A), given the readings in the robot's units that it acted on."""
    if scaling is None:
        return actions
    centre, reach = np.array(scaling.actions.centre), np.array(scaling.actions.reach)
    values = centre + reach * actions + _followed(readings, scaling)
    return np.asarray(values.clip(scaling.lowest, scaling.highest), np.float32)


def normalised_spec(spec: DataSpec, scaling: Scaling | None) -> DataSpec:
    """To a network, an offset from a reading is an increment."""
    if scaling is None:
        return spec
    dimensions = tuple(
        ActionDimension(
            kind="increment" if i in scaling.follows else each.kind, name=each.name, limits=(-1, 1)
        )
        for i, each in enumerate(spec.dimensions)
    )
    return spec.changed(actions=dimensions)


def standing_still(last: NDArray[Any], spec: DataSpec) -> NDArray[Any]:
    """What follows actions (..., A) if nothing is to move: targets and switches stay."""
    return np.where([each.kind == "increment" for each in spec.dimensions], 0, last)


class Normalised(DataSource):
    """`source` as the networks see it."""

    def __init__(self, source: DataSource, scaling: Scaling | None) -> None:
        self.source, self.scaling, self.frame_rate = source, scaling, source.frame_rate
        spec = normalised_spec(source.index.spec, scaling)
        self.index = source.index.model_copy(update={"spec": spec})
        self._followed = {name for name, _ in scaling.follows.values()} if scaling else set()
        self._scaled = {ACTION, *scaling.readings} if scaling else set()

    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        layout = self.layout()
        frames = {name: layout[name].empty(stop - start) for name in fields}
        self.read_into(start, stop, frames)
        return frames

    def read_into(self, start: int, stop: int, out: Frames) -> None:
        lacking = self._followed - out.keys() if ACTION in out else ()
        widths = self.index.spec.vectors
        raw = out | {name: np.empty((stop - start, widths[name]), np.float32) for name in lacking}
        self.source.read_into(start, stop, raw)
        seen = normalise(raw, self.scaling)
        for name in self._scaled & out.keys():
            out[name][:] = seen[name]

    def fingerprint(self) -> str:
        return self.source.fingerprint()

    def describe(self, start: int, stop: int) -> str:
        return self.source.describe(start, stop)


def _followed(readings: Mapping[str, NDArray[Any]], scaling: Scaling) -> NDArray[np.float64]:
    """(..., A): the reading under each offset, and 0 in the other dimensions."""
    lead = next((readings[name].shape[:-1] for name, _ in scaling.follows.values()), ())
    followed = np.zeros((*lead, len(scaling.lowest)))
    for dimension, (name, entry) in scaling.follows.items():
        followed[..., dimension] = readings[name][..., entry]
    return followed


def _to_unit(values: NDArray[Any], affine: Affine, bound: float) -> NDArray[np.float32]:
    reach = np.array(affine.reach)
    scaled = (values - np.array(affine.centre)) / np.where(reach > 0, reach, np.inf)
    return np.asarray(scaled.clip(-bound, bound), np.float32)
