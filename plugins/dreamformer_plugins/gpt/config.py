from math import cos, pi
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import RolloutDesign
from dreamformer_schemas.parts import (
    Depth,
    LatentSpec,
    SequenceModelConfig,
    Specimen,
    StateSpec,
    Width,
)

Ramp = tuple[NonNegativeFloat, NonNegativeFloat]


class BackboneConfig(SequenceModelConfig):
    adjustable = frozenset({"cache", "compile"})

    width: Width = 768
    blocks: Depth = 5
    heads: Width = 12
    expansion: Depth = 2
    """The feed-forward layer's width, as a multiple of `width`."""
    dropout: float = Field(0.1, ge=0, lt=1)
    positions: Literal["learned", "rotary"] = "learned"
    cache: Literal["preallocated", "concatenated"] = "preallocated"
    """The key-value cache of a rollout. The second is the plain reference."""
    compile: bool = False
    """Run a rollout's layers under `torch.compile`."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        unit = 2 if self.positions == "rotary" else 1  # rotations take channels in pairs
        if self.width % (self.heads * unit):
            raise ValueError(
                f"heads = {self.heads} does not divide width = {self.width}"
                f"{' into even parts' * (unit - 1)}; make width a multiple of {self.heads * unit}"
            )
        return self

    def plain(self) -> Self:
        return self.model_copy(update={"cache": "concatenated", "compile": False})

    def _specimen(self, width: int, depth: int, latent: LatentSpec, frames: int) -> Specimen:
        config = type(self)(name=self.name, width=width, blocks=depth, heads=4, expansion=4)
        return Specimen(config, latent, frames)

    def _state(self, latent: LatentSpec, needed: str) -> StateSpec:
        given = "categorical" if latent.classes else "continuous"
        given = "embedding" if latent.embedding else "discrete" if latent.vocabulary else given
        if (latent.tokens, given) != (1, needed):
            raise UserError(
                f"{self.name} needs one {needed} token for each frame, and the tokenizer gives "
                f"{latent.tokens} {given}. Choose another tokenizer.name or sequence_model.name."
            )
        return StateSpec(h=self.width, z=latent.width, scenery=latent.scenery, differentiable=True)


class ContinuousGPTConfig(BackboneConfig):
    """The GPT over a continuous latent, whose change it predicts. Not in the paper."""

    huber: NonNegativeFloat = 0
    """The error, in standard deviations, below which it is squared. At 0 the model learns the
    median change, and an object's median change is none."""

    def state(self, latent: LatentSpec, frames: int) -> StateSpec:
        return self._state(latent, "continuous")

    def design(self) -> RolloutDesign:
        return RolloutDesign(
            method="Continuous GPT", tokenizer="Keypoints", tokens_per_frame=1, passes_per_frame=1
        )

    def specimen(self, width: int, depth: int, frames: int) -> Specimen:
        return self._specimen(width, depth, LatentSpec(tokens=1, width=128), frames)


class GPTConfig(BackboneConfig):
    """A causal Transformer over one fused state-action token for each step."""

    unimix: float = Field(0.01, ge=0, lt=1)
    """The share of the uniform distribution in the prior."""
    free_nats: NonNegativeFloat = 1
    representation_weight: Ramp = (0.1, 0.5)
    """beta_3, at the start and at the end of the ramp."""
    dynamics_weight: Ramp = (1.0, 2.0)
    """beta_4, likewise."""
    ramp_steps: PositiveInt = 250_000
    change_weight: float = Field(1, ge=1)
    """Not in the paper: with `wm.rollout_steps`, how many times as much a category counts once its
    likeliest class has changed from the rollout's start."""

    def kl_weights(self, step: int) -> tuple[float, float]:
        """beta_3 and beta_4 on their cosine ramp."""
        share = (1 - cos(pi * min(step / self.ramp_steps, 1))) / 2
        (a, b), (c, d) = self.representation_weight, self.dynamics_weight
        return a + (b - a) * share, c + (d - c) * share

    def state(self, latent: LatentSpec, frames: int) -> StateSpec:
        return self._state(latent, "categorical")

    def design(self) -> RolloutDesign:
        return RolloutDesign(
            method="DreamFormer",
            tokenizer="Categorical VAE",
            tokens_per_frame=1,
            passes_per_frame=1,
        )

    def specimen(self, width: int, depth: int, frames: int) -> Specimen:
        return self._specimen(width, depth, LatentSpec(tokens=1, width=64 * 32, classes=32), frames)
