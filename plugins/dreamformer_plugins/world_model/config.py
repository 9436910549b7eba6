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
    recolour: float = Field(0, ge=0, le=3)
    """Not in the paper: the encoder sees each frame raised to a power of up to e to the power of
    this, and the decoder still has to give the true colours."""
    tokenizer_first: float = Field(0, ge=0, lt=1)
    """Not in the paper: the share of the stage in which the tokenizer learns alone, from pairs of
    frames. In the rest it is fixed, and the sequence model learns from cached latents."""
    tokenizer_batch_size: Width = 64
    """Pairs in each of those first updates."""

    def batch_sizes(self) -> dict[str, int]:
        first = {"tokenizer_batch_size": self.tokenizer_batch_size} if self.tokenizer_first else {}
        return super().batch_sizes() | first
