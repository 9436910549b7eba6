"""What `eval --in-dreams` prints and saves."""

from typing import Literal

from pydantic import JsonValue

from dreamformer_schemas.base import Schema
from dreamformer_schemas.results import Interval, TaskCount


class DreamScore(Schema):
    """`dreams.json`: a policy inside its world model, as a learnt judge saw it."""

    version: int = 1
    weights: str
    """The SHA-256 of the agent's weights."""
    training_step: int
    inference: dict[str, JsonValue]
    seed: int
    episodes: int
    labels: int
    """The held-out labels in which the episodes began."""
    step_limit: int
    metrics: dict[str, float]
    """`success`, and as `score` the nearest that each episode came, from 0 to 1."""
    metric_intervals: dict[str, Interval | None]
    """Over the labels. They leave out the error of the world model and of the judge."""
    task_info: dict[str, TaskCount]
    standard: Literal[False] = False
    reasons: tuple[str, ...]
