"""How a run turns the robot's units into the values that its networks see."""

from dreamformer_schemas.base import Schema


class Affine(Schema):
    """A network sees (value - centre) / reach of each entry. With a reach of 0 it sees 0."""

    centre: tuple[float, ...]
    reach: tuple[float, ...]


class Scaling(Schema):
    actions: Affine
    follows: dict[int, tuple[str, int]] = {}
    """Absolute targets, by dimension, that are first taken as offsets from these readings."""
    lowest: tuple[float, ...]
    highest: tuple[float, ...]
    """A policy's actions stay between these two, in the robot's units."""
    readings: dict[str, Affine] = {}
