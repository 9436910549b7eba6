"""Between Gymnasium's observations and actions, and a data set's fields."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.interfaces.policy import Action
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ActionDimension

RENDER = "render"
INFO = "info/"


def sources(observation: Any, info: Mapping[str, Any]) -> dict[str, Any]:
    """Each array by the key that a mapping of fields names it with."""
    keyed = observation if isinstance(observation, Mapping) else {"observation": observation}
    return dict(_flattened(keyed, "")) | dict(_flattened(info, INFO))


def _flattened(table: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def as_field(key: str, value: Any) -> NDArray[Any]:
    """A picture as it is, and anything else as a flat float32 vector. Either is a copy."""
    try:
        array = np.array(value)
        is_picture = array.dtype == np.uint8 and array.shape[2:] == (3,)
        return array if is_picture else array.astype(np.float32).ravel()
    except (TypeError, ValueError):
        raise UserError(
            f"The environment's {key} is not an array of numbers. Name only those that are, with "
            "--set sim.fields.FIELD=KEY."
        ) from None


def action_dimensions(space: Any) -> tuple[ActionDimension, ...]:
    """A space gives an action's range, but does not say whether it is a target."""
    from gymnasium.spaces import Box, Discrete

    if isinstance(space, Discrete) and space.n > 1:
        limits = (float(space.start), float(space.start + space.n - 1))
        return (ActionDimension(kind="switch" if space.n == 2 else "absolute", limits=limits),)
    if not isinstance(space, Box):
        raise UserError(
            f"The environment's actions are {space}, and only a Box or a Discrete can be driven. "
            "Register it with a wrapper that takes one of those."
        )
    ranges = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    return tuple(
        ActionDimension(kind="increment", limits=(a, b) if 0 < b - a < np.inf else None)
        for a, b in ranges
    )


def into_space(action: Action, space: Any) -> Any:
    """The nearest action that the space has."""
    from gymnasium.spaces import Discrete

    if isinstance(space, Discrete):
        return int(np.clip(np.rint(action[0]), space.start, space.start + space.n - 1))
    inside = np.clip(action.reshape(space.shape), space.low, space.high)
    return (inside if space.dtype.kind == "f" else np.rint(inside)).astype(space.dtype)
