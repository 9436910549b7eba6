from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from dreamformer_schemas.base import Schema
from dreamformer_schemas.parts import Depth, Probability, Width, WorldModelAlgorithmConfig

Beta = Annotated[float, Field(ge=0, lt=1)]
Betas = tuple[Beta, Beta]


class Contrastive(Schema):
    """TWISTER's action-conditioned contrastive predictive coding (AC-CPC)."""

    weight: NonNegativeFloat = 0
    """Not in the paper: the weight of TWISTER's AC-CPC, which is added to Eq. 3."""
    steps: Depth = 10
    """K: a state, with the actions that follow it, picks out each of so many frames."""
    decay: float = Field(0.75, gt=0, le=1)
    """Each step counts so many times as much as the one before."""
    width: Width = 512
    smallest_crop: float = Field(0.25, gt=0, le=1)
    """The frames to pick out are cropped at random, to at least this share of their area."""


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
    rollout_steps: NonNegativeInt = 0
    """Not in the paper: the sequence model learns from rollouts of so many steps on its own
    predictions. On cached latents that is its whole loss; otherwise it is added to Eq. 3."""
    context_noise: Probability = 0
    """Not in the paper: on the real frames before such a rollout. It is a standard deviation for a
    continuous latent, and for a categorical one the share of classes that are drawn at random."""
    contrastive: Contrastive = Contrastive()

    @model_validator(mode="after")
    def _contrast_fits(self) -> Self:
        if self.contrastive.weight and self.tokenizer_first:
            raise ValueError("contrastive trains both parts together; set tokenizer_first = 0")
        if self.contrastive.weight and self.contrastive.steps >= self.sequence_length:
            raise ValueError("contrastive.steps must be below sequence_length; lower it")
        return self

    @model_validator(mode="after")
    def _rollouts_fit(self) -> Self:
        if self.rollout_steps >= self.sequence_length:
            raise ValueError("rollout_steps must be below sequence_length; lower it")
        if self.context_noise and not self.rollout_steps:
            raise ValueError("context_noise needs rollout_steps above 0")
        return self

    def batch_sizes(self) -> dict[str, int]:
        first = {"tokenizer_batch_size": self.tokenizer_batch_size} if self.tokenizer_first else {}
        return super().batch_sizes() | first


class TokenizerPhase(Schema):
    share: float = Field(0.3, gt=0, lt=1)
    """Of the stage."""
    batch_size: Width = 160
    frames: Depth = 1
    """Unrelated frames in each row of a batch."""
    learning_rate: PositiveFloat = 1e-4
    betas: Betas = (0.5, 0.9)
    weight_decay: NonNegativeFloat = 0.01


class DecoderPhase(Schema):
    share: float = Field(0.3, ge=0, lt=1)
    """Of the stage, if the recipe has a decoder."""
    batch_size: Width = 64
    learning_rate: PositiveFloat = 5e-5
    betas: Betas = (0.9, 0.99)
    weight_decay: NonNegativeFloat = 0.01


class StagedLearningConfig(WorldModelAlgorithmConfig):
    """Trains the tokenizer, then a video model on its cached tokens, then any decoder."""

    trains_video = True

    steps: NonNegativeInt = 600_000
    batch_size: Width = 128
    sequence_length: int = Field(26, ge=2, le=4096)
    gradient_clip: PositiveFloat = 1
    learning_rate: PositiveFloat = 1e-4
    """With the next two, for the video model."""
    betas: Betas = (0.9, 0.95)
    weight_decay: NonNegativeFloat = 0.1
    labelled_share: Probability = 0.5
    """Of a model that reads text: the clips that begin in a label. The rest begin anywhere."""
    tokenizer: TokenizerPhase = TokenizerPhase()
    decoder: DecoderPhase = DecoderPhase()

    def batch_sizes(self) -> dict[str, int]:
        last = {"decoder.batch_size": self.decoder.batch_size} if self.decoder.share else {}
        return super().batch_sizes() | {"tokenizer.batch_size": self.tokenizer.batch_size} | last
