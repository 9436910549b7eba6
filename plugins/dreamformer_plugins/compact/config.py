from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, model_validator

from dreamformer_plugins.dino.config import FeaturesConfig, WindowConfig
from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import RolloutDesign
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import Depth, LatentSpec, Specimen, StateSpec, Width

LEVELS = (8, 8, 8, 5, 5, 5)


class FSQSpec(LatentSpec):
    levels: tuple[int, ...]
    """How many values each of a token's channels can take."""


class RawFeaturesConfig(FeaturesConfig):
    def latent(self, data: DataSpec) -> LatentSpec:
        return LatentSpec(tokens=self.all_patches(data), width=self.model_width)


class ResamplerConfig(FeaturesConfig):
    """CompACT's tokenizer: learned queries read frozen DINO features, and FSQ rounds them."""

    tokens: Width = 16
    levels: tuple[Annotated[int, Field(ge=3, le=256)], ...] = Field(LEVELS, min_length=1)
    """How many values each of a token's channels can take."""
    width: Width = 768
    blocks: Depth = 5
    heads: Width = 8
    decoder_channels: Width = 128

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"make width a multiple of heads = {self.heads}")
        return self

    def frozen_part(self) -> RawFeaturesConfig:
        return RawFeaturesConfig(
            **{name: getattr(self, name) for name in FeaturesConfig.model_fields}
        )

    def latent(self, data: DataSpec) -> FSQSpec:
        self.fields(data)
        return FSQSpec(tokens=self.tokens, width=len(self.levels), levels=self.levels)


class CompACTConfig(WindowConfig):
    """CompACT's world model, which fills in the next frame's masked tokens in a few passes."""

    adjustable = frozenset({"passes", "temperature"})

    width: Width = 768
    blocks: Depth = 12
    heads: Width = 12
    expansion: Depth = 4
    history: Depth = 4
    """The frames from which the next is predicted."""
    history_masking: float = Field(0.1, ge=0, lt=1)
    """The share of their tokens that training masks."""
    passes: Depth = 4
    temperature: NonNegativeFloat = 1
    """0 takes each channel's likeliest value."""

    def state(self, latent: LatentSpec, frames: int) -> StateSpec:
        if not isinstance(latent, FSQSpec):
            raise UserError(f"{self.name} needs FSQ's tokens. Set tokenizer.name=resampler.")
        return super().state(latent, frames)

    def design(self) -> RolloutDesign:
        """Table IV's row."""
        return RolloutDesign(
            method="CompACT",
            tokenizer="DINOv3 + resampler + FSQ",
            tokens_per_frame=8,
            passes_per_frame=4,
            window=4,
            queries_per_token=4,
        )

    def specimen(self, width: int, depth: int, frames: int) -> Specimen:
        return self._specimen(width, depth, FSQSpec(tokens=8, width=len(LEVELS), levels=LEVELS))
