"""Actions that leave the range which their spec gives them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.data.layout import episode_of
from dreamformer.interfaces.data_source import DataSource
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.store import Finding


def stray_values(actions: NDArray[Any], spec: DataSpec) -> NDArray[np.bool_]:
    """(T, A) -> (T, A): what is beyond its dimension's limits, or between a switch's two."""
    stray = np.zeros(actions.shape, bool)
    for number, each in enumerate(spec.dimensions):
        if each.limits:
            (low, high), values = each.limits, actions[:, number]
            beyond = np.maximum(low - values, values - high)
            slack = 1e-5 * max(abs(low), abs(high))
            stray[:, number] = (np.abs(beyond) if each.kind == "switch" else beyond) > slack
    return stray


def first_stray(actions: NDArray[Any], spec: DataSpec) -> tuple[int, str] | None:
    """The row of the first stray value, and what is wrong with it."""
    for row, number in np.argwhere(stray_values(actions, spec))[:1].tolist():
        each, value = spec.dimensions[number], actions[row, number]
        low, high = each.limits or (0, 0)
        rule = f"a switch between {low:g} and {high:g}"
        rule = rule if each.kind == "switch" else f"limited to [{low:g}, {high:g}]"
        return row, f"dimension {spec.action_names[number]} is {value:g}, but is {rule}"
    return None


def range_findings(
    source: DataSource, start: int, actions: NDArray[Any], spec: DataSpec
) -> list[Finding]:
    """`actions` are from frame `start` of one episode, with NaN for any that were not read."""
    if not (stray := first_stray(actions, spec)):
        return []
    first, episode = start + stray[0], episode_of(source.index, start, start + 1)
    message = (
        f"Actions outside their range ({stray_values(actions, spec).any(1).sum():,}), first in "
        f"{source.describe(first, first + 1)}: {stray[1]}. A policy cannot imitate them."
    )
    return [Finding(severity="warning", kind="action-range", message=message, episode=episode)]
