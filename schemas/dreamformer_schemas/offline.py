"""What `eval --offline` prints and saves."""

from pydantic import JsonValue

from dreamformer_schemas.base import Schema
from dreamformer_schemas.dream import Fidelity
from dreamformer_schemas.results import Interval


class OfflineResult(Schema):
    """`offline.json`. Errors are mean absolute errors by dimension, in the robot's units."""

    version: int = 1
    weights: str
    """The SHA-256 of the agent's weights."""
    training_step: int
    inference: dict[str, JsonValue]
    seed: int
    data: str
    """The fingerprint of the data whose held-out labels were used."""
    labels: int
    frames: int
    action_error: dict[str, float]
    baseline_error: dict[str, float]
    """Of repeating the last recorded action."""
    constant_error: dict[str, float]
    """Of always giving the median held-out action; for a target, the median offset from the
    reading that it follows."""
    relative_error: float | None
    """`action_error` over `constant_error`, averaged over the dimensions that vary."""
    relative_error_interval: Interval | None
    """A bootstrap over the held-out episodes; none if there are too few."""
    world_model: Fidelity | None
    verdict: tuple[str, ...]
    limits: tuple[str, ...]
    """What these figures cannot show."""
    plot: str
    """Relative to the run."""
