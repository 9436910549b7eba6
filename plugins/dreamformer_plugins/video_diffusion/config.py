from typing import Self

from pydantic import Field, NonNegativeFloat, model_validator

from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Size
from dreamformer_schemas.parts import Depth, LatentSpec, Probability, Width
from dreamformer_schemas.video import DecoderConfig

HEAD_WIDTH = 32


class VideoDiffusionConfig(DecoderConfig):
    """A U-Net with spatial and temporal attention, which denoises clips in pixel space."""

    adjustable = frozenset({"sampling_steps", "mixing"})

    size: tuple[Width, Width] = (288, 512)
    """At which it decodes. The result is resized to the camera's."""
    patch: int = Field(1, ge=1, le=64)
    """The first layer's stride. Each level after the first doubles it."""
    channels: tuple[Width, ...] = Field((128, 256, 512, 1024, 1024), min_length=1, max_length=8)
    """Of each level."""
    attention_levels: Depth = 2
    """The last so many levels have spatial and temporal attention."""
    context: Depth = 2
    """The given frames of a clip that continues another."""
    spread: Probability = 0
    """Not in the paper, unless 0: the network decodes a picture, and v is worked out as if the
    truth lay about it with this deviation. A narrow network then need not carry the noise."""
    refines: bool = False
    """Not in the paper: the network corrects a sketch, which is the tokenizer's picture or, for a
    frame between two others, their mean. A short training then need not learn to paint afresh."""
    token_dropout: Probability = 0.15
    l1_weight: NonNegativeFloat = 0.1
    l2_weight: NonNegativeFloat = 1
    average_decay: float = Field(0.999, ge=0, lt=1)
    """Of the moving average of the weights, which does the sampling."""
    sampling_steps: int = Field(50, ge=1, le=1000)
    """Of DDIM."""
    mixing: Probability = 0.25
    """The chance that a step of a continuing clip takes the mean of the video's and the single
    images' predictions."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        stride = self.patch * 2 ** (len(self.channels) - 1)
        if any(side % stride for side in self.size):
            raise ValueError(f"size = {list(self.size)}; make each side a multiple of {stride}")
        if any(width % HEAD_WIDTH for width in self.channels[-self.attention_levels :]):
            raise ValueError(f"a level with attention needs a multiple of {HEAD_WIDTH} channels")
        if self.context >= self.frames or self.frames % 2 == 0:
            raise ValueError(f"frames = {self.frames}; make it odd, and more than context")
        if self.refines and not self.spread:
            raise ValueError("refines needs a spread above 0")
        return self

    def check(self, latent: LatentSpec, cameras: dict[str, Size]) -> None:
        if not latent.grid or len(cameras) != 1:
            raise UserError(
                f"{self.name} decodes one camera from a grid of tokens, which this tokenizer does "
                "not give. Choose another, or add --set 'decoder={}'."
            )
