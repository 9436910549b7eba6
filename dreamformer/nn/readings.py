"""Proprioception as one vector."""

from collections.abc import Mapping, Sequence

from torch import Tensor


def reading_columns(
    views: Mapping[str, Tensor], readings: Mapping[str, Sequence[int]]
) -> list[Tensor]:
    """Each chosen entry as (B, T, 1), ready to be joined to other features."""
    return [views[name][..., i : i + 1] for name, entries in readings.items() for i in entries]
