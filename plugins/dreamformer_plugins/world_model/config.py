from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from dreamformer_schemas.parts import Width, WorldModelAlgorithmConfig


class WorldModelLearningConfig(WorldModelAlgorithmConfig):
    """Trains the tokenizer and the sequence model together, on the sum of their losses."""

    steps: NonNegativeInt = 500_000
    batch_size: Width = 16
    learning_rate: PositiveFloat = 1e-4
    epsilon: PositiveFloat = 1e-5
    weight_decay: NonNegativeFloat = 0.05
    shift: float = Field(0.05, ge=0, le=0.5)
    """The largest pixel shift, as a share of a view's side: 10 of 200 pixels, and 4 of 84."""
