from typing import Literal, Self

from pydantic import Field

from dreamformer_plugins.gymnasium.config import Sentence
from dreamformer_schemas.parts import BenchmarkConfig, Quantities

# As LeRobot's data sets name them.
IMAGE = "observation.image"
PUSHER = "observation.state"  # x, y
BLOCK = "observation.environment_state"  # x, y, angle


class PushTConfig(BenchmarkConfig):
    """Push-T: push a T-shaped block onto its target, in gym-pusht."""

    sentence: Sentence | None = None
    """The instruction; by default the commonest sentence of the training data."""

    def quantities(self, scene: str | None) -> Quantities:
        return {"pusher": (PUSHER, (0, 1)), "block": (BLOCK, (0, 1)), "block angle": (BLOCK, (2,))}


class PushTGoalConfig(PushTConfig):
    """DINO-WM's task on Push-T: bring the pusher and the block to where a picture shows them."""

    goals: Literal["recorded", "straight"] = "recorded"
    """A goal is where some held-out actions of `data` lead, or else a straight push."""
    data: str = ""
    """The recordings, with the block's pose."""
    distance: int = Field(25, ge=2, le=300)
    """The steps from a start to its goal. An episode may take twice as many."""

    def example(self) -> Self:
        return self if self.data else self.model_copy(update={"goals": "straight"})
