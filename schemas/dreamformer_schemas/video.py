"""The base configs of the parts that generate video from token ids."""

from abc import abstractmethod
from math import isclose
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, model_validator

from dreamformer_schemas.base import Schema, UserError
from dreamformer_schemas.data import Size
from dreamformer_schemas.parts import (
    Depth,
    LatentSpec,
    PartConfig,
    Probability,
    SequenceModelConfig,
    Specimen,
    StateSpec,
    Width,
)


class Conditioning(Schema):
    """The shares of the training clips that keep each part of their prompt."""

    none: Probability = 0.2
    actions: Probability = 0.3
    text: Probability = 0.3
    both: Probability = 0.2

    @model_validator(mode="after")
    def _add_up(self) -> Self:
        if not isclose(total := self.none + self.actions + self.text + self.both, 1, abs_tol=1e-6):
            raise ValueError(f"none, actions, text and both add up to {total:g}; make that 1")
        return self


class VideoModelConfig(SequenceModelConfig):
    has_states = False

    width: Width
    blocks: Depth
    heads: Width
    expansion: Depth = 4
    """The feed-forward layer's width, as a multiple of `width`."""
    dropout: float = Field(0, ge=0, lt=1)
    text_tokens: int = Field(32, ge=0, le=512)
    """m: the vectors to which a sentence is padded or averaged; 0 for a model with no text."""
    conditioning: Conditioning = Conditioning()
    change_weight: NonNegativeFloat = 0
    """Not in the papers: a token that differs from the frame before counts 1 plus this many times.
    Otherwise the likeliest guess for a door or a block is that it stays."""
    min_p: Probability = 0
    """Not in the papers: no token is sampled whose chance is below this share of the likeliest's.
    Over a clip, rare draws in still places add up until objects vanish or change colour."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads = {self.heads} does not divide width = {self.width}")
        return self

    def sentence_tokens(self) -> int:
        return self.text_tokens

    def prompts(self) -> frozenset[str]:
        return frozenset(kind for kind, share in self.conditioning if share)

    def inputs(self, text_width: int) -> tuple[int, ...]:
        return (text_width,)

    def state(self, latent: LatentSpec, frames: int) -> StateSpec:
        if not (latent.vocabulary and latent.grid):
            raise UserError(
                f"{self.name} needs a grid of token ids for each frame, and the tokenizer gives "
                "none. Choose another tokenizer.name or sequence_model.name."
            )
        return StateSpec(h=self.width, z=latent.tokens * latent.width, differentiable=False)

    def _specimen(self, width: int, depth: int, side: int, frames: int, **more: Any) -> Specimen:
        """With no text, as the models with states have none."""
        config = type(self)(
            name=self.name, width=width, blocks=depth, heads=4, text_tokens=0, **more
        )
        latent = LatentSpec(tokens=side**2, width=8, vocabulary=512, grid=(side, side))
        return Specimen(config, latent, frames)


class DecoderConfig(PartConfig):
    kind = "decoder"

    frames: int = Field(7, ge=3, le=256)
    """T': the frames of a training clip."""
    strides: tuple[Depth, ...] = Field((1, 2, 4), min_length=1)
    """Each training clip takes every so-manyth frame of the data."""

    @abstractmethod
    def check(self, latent: LatentSpec, cameras: dict[str, Size]) -> None:
        """Refuse a latent, or the cameras that it encodes, if it cannot decode them."""
