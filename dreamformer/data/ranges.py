"""Fitting a run's scaling to its training data. Constant entries and rare spikes do no harm."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dreamformer.data.windows import Integers
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, ActionDimension
from dreamformer_schemas.scaling import Affine, Scaling

PIECE = 256  # frames in a row
MOST_PIECES = {True: 2000, False: 400}  # that a range rests on, if they are quick to read or not
HEADROOM = 1.5  # a value this many times the usual largest is still taken as real
SLACK = 0.1  # of a range: by so much, other data may go beyond it
Values = NDArray[np.float64]


def fit_scaling(source: DataSource, readings: Mapping[str, Sequence[int]]) -> Scaling:
    """`readings` has the entries of each vector field that the networks are given."""
    dimensions = source.index.spec.dimensions
    stated = not readings and all(each.limits for each in dimensions)
    count = 1 if stated else MOST_PIECES[source.quick_vectors]
    frames, episodes = _sample(source, [ACTION, *readings], count)
    fitted, bounds, follows = [], [], {}
    for i, dimension in enumerate(dimensions):
        values = frames[ACTION][:, i]
        centre, reach = _action_range(dimension, values, episodes)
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


def refuse_beyond(scaling: Scaling, source: DataSource) -> None:
    """Refuse data whose actions a run with this scaling would clip."""
    own, names = fit_scaling(source, {}), source.index.spec.action_names
    slack = SLACK * np.subtract(scaling.highest, scaling.lowest) + 1e-6
    beyond = np.maximum(
        np.subtract(scaling.lowest, own.lowest), np.subtract(own.highest, scaling.highest)
    )
    for i in np.flatnonzero(beyond > slack):
        raise UserError(
            f"In this data the action {names[i]} goes from {own.lowest[i]:.4g} to "
            f"{own.highest[i]:.4g}, but the world model has seen only {scaling.lowest[i]:.4g} to "
            f"{scaling.highest[i]:.4g}. Train a world model on both sets of data."
        )


def _sample(source: DataSource, fields: Sequence[str], count: int) -> tuple[Frames, Integers]:
    """Some frames, and the place among them at which each episode's begin."""
    pieces = [
        (start, min(start + PIECE, episode.stop), number)
        for number, episode in enumerate(source.index.episodes)
        if episode.subset == "training"
        for start in range(episode.start, episode.stop, PIECE)
    ]
    if not pieces:
        raise UserError("The data has no training frames. `dreamformer data info` shows its parts.")
    # At random: a stride would fall in step with episodes of one length, and miss their ends.
    chosen = [pieces[i] for i in np.sort(np.random.default_rng(0).permutation(len(pieces))[:count])]
    read = [source.read(start, stop, fields) for start, stop, _ in chosen]
    owners = np.repeat([each[2] for each in chosen], [stop - start for start, stop, _ in chosen])
    frames = {name: np.concatenate([each[name] for each in read], dtype=float) for name in fields}
    return frames, np.unique(owners, return_index=True)[1]


def _action_range(
    dimension: ActionDimension, values: Values, episodes: Integers
) -> tuple[float, float]:
    """An increment keeps its zero."""
    if dimension.limits:
        low, high = dimension.limits
        if dimension.kind == "increment":
            return 0, max(abs(low), abs(high))
        return (low + high) / 2, (high - low) / 2
    centre, reach = _range(values, episodes)
    return (
        (0, _reach(values, episodes))
        if dimension.kind == "increment" and reach
        else (centre, reach)
    )


def _range(values: Values, episodes: Integers | None = None) -> tuple[float, float]:
    """The centre and the reach of all but the spikes."""
    middle = float(np.median(values))
    real = values[np.abs(values - middle) <= _reach(values - middle, episodes)]
    return float(real.max() + real.min()) / 2, float(real.max() - real.min()) / 2


def _bounds(values: Values, centre: float, reach: float) -> tuple[float, float]:
    return max(float(values.min()), centre - reach), min(float(values.max()), centre + reach)


def _reach(deviations: Values, episodes: Integers | None = None) -> float:
    """The largest size that is no spike. A value that is rare, but lasts, is none.

    Nor is a pulse that recurs at one size in many of the `episodes`, as a gripper's command may.
    """
    sizes = np.abs(deviations)
    lasting = np.minimum(sizes, np.minimum(np.roll(sizes, 1), np.roll(sizes, 2)))
    usual = max(np.quantile(sizes, 0.99, method="lower"), np.quantile(lasting, 0.999))
    if episodes is not None:
        peaks = np.maximum.reduceat(sizes, episodes)
        pulse = np.quantile(peaks, 0.8, method="lower")
        if np.isclose(peaks, pulse, rtol=0.1, atol=0).sum() >= max(3, len(peaks) / 5):
            usual = max(usual, pulse)
    return float(sizes[sizes <= HEADROOM * usual].max())


def _affine(ranges: Sequence[tuple[float, float]]) -> Affine:
    centre, reach = zip(*ranges, strict=True)
    return Affine(centre=centre, reach=reach)
