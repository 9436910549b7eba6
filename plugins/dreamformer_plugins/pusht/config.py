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
