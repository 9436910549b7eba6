"""Fitting a run's scaling to its training data. Constant entries and rare spikes do no harm."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, ActionDimension
from dreamformer_schemas.scaling import Affine, Scaling

PIECE, MOST_PIECES = 256, 400  # frames in a row, and how many such pieces a range rests on
HEADROOM = 1.5  # a value this many times the usual largest is still taken as real
Values = NDArray[np.float64]


def fit_scaling(source: DataSource, readings: Mapping[str, Sequence[int]]) -> Scaling:
    """`readings` has the entries of each vector field that the networks are given."""
    dimensions = source.index.spec.dimensions
    stated = not readings and all(each.limits for each in dimensions)
    frames = _sample(source, [ACTION, *readings], 1 if stated else MOST_PIECES)
    fitted, bounds, follows = [], [], {}
    for i, dimension in enumerate(dimensions):
        values = frames[ACTION][:, i]
        centre, reach = _action_range(dimension, values)
        bounds.append(dimension.limits or _bounds(values, centre, reach))
        name, entry = dimension.follows or ("", 0)
        seen = reach and entry in readings.get(name, ())
        if seen and (offsets := _reach(values - frames[name][:, entry])):
            centre, reach, follows[i] = 0, offsets, (name, entry)
        fitted.append((centre, reach))
    lowest, highest = zip(*bounds, strict=True)
    return Scaling(
        actions=_affine(fitted),
        follows=follows,
        lowest=lowest,
        highest=highest,
        readings={name: _affine([_range(x) for x in frames[name].T]) for name in readings},
    )


def _sample(source: DataSource, fields: Sequence[str], count: int) -> Frames:
    pieces = [
        (start, min(start + PIECE, episode.stop))
        for episode in source.index.episodes
        if episode.subset == "training"
        for start in range(episode.start, episode.stop, PIECE)
    ]
    if not pieces:
        raise UserError("The data has no training frames. `dreamformer data info` shows its parts.")
    read = [source.read(*piece, fields) for piece in pieces[:: -(-len(pieces) // count)]]
    return {name: np.concatenate([each[name] for each in read], dtype=float) for name in fields}


def _action_range(dimension: ActionDimension, values: Values) -> tuple[float, float]:
    """An increment keeps its zero."""
    if dimension.limits:
        low, high = dimension.limits
        if dimension.kind == "increment":
            return 0, max(abs(low), abs(high))
        return (low + high) / 2, (high - low) / 2
    centre, reach = _range(values)
    return (0, _reach(values)) if dimension.kind == "increment" and reach else (centre, reach)


def _range(values: Values) -> tuple[float, float]:
    """The centre and the reach of all but the spikes."""
    middle = float(np.median(values))
    real = values[np.abs(values - middle) <= _reach(values - middle)]
    return float(real.max() + real.min()) / 2, float(real.max() - real.min()) / 2


def _bounds(values: Values, centre: float, reach: float) -> tuple[float, float]:
    return max(float(values.min()), centre - reach), min(float(values.max()), centre + reach)


def _reach(deviations: Values) -> float:
    """The largest size that is no spike. A value that is rare, but lasts, is none."""
    sizes = np.abs(deviations)
    lasting = np.minimum(sizes, np.minimum(np.roll(sizes, 1), np.roll(sizes, 2)))
    usual = max(np.quantile(sizes, 0.99, method="lower"), np.quantile(lasting, 0.999))
    return float(sizes[sizes <= HEADROOM * usual].max())


def _affine(ranges: Sequence[tuple[float, float]]) -> Affine:
    centre, reach = zip(*ranges, strict=True)
    return Affine(centre=centre, reach=reach)
