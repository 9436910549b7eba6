from typing import Self

from pydantic import Field, NonNegativeFloat, model_validator

from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import RolloutDesign
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import (
    Depth,
    LatentSpec,
    ModelName,
    Probability,
    SensingTokenizerConfig,
    SequenceModelConfig,
    Specimen,
    StateSpec,
    TokenizerConfig,
    Width,
)


class FeaturesConfig(TokenizerConfig):
    adjustable = frozenset({"model", "cache"})  # the run keeps its own copy of the weights

    cameras: tuple[str, ...] = ()
    """By default, all that the data has."""
    model: ModelName = "facebook/dinov2-small"
    """A DINOv2 or DINOv3 vision Transformer on Hugging Face, or a folder."""
    model_width: Width = 384
    patches: int = Field(14, ge=1, le=64)
    """Each picture is resized to this many of the model's patches, down and across."""
    rarity: Probability = 0.5
    """Not in the papers: a decoded pixel's error is divided by its colour's area, to this power.
    At 0, small objects on a plain ground can be lost altogether."""
    random_layers: int = Field(0, ge=0, le=64)
    """For tests: in the place of `model`, an untrained DINOv2 with so many layers."""

    def pretrained(self) -> tuple[str, ...]:
        return () if self.random_layers else (self.model,)

    def fields(self, data: DataSpec) -> tuple[str, ...]:
        if not data.cameras:
            raise UserError(f"{self.name} needs data with at least one camera.")
        return (*data.some_cameras(self.cameras, "tokenizer.cameras"), *self.readings(data))

    def all_patches(self, data: DataSpec) -> int:
        """Of all its cameras."""
        return len(self.views(data)) * self.patches**2


class DINOv2Config(FeaturesConfig, SensingTokenizerConfig):
    """A token for each patch of each camera, from a frozen DINOv2."""

    reading_weight: NonNegativeFloat = 1
    """alpha: the weight of the readings' mean squared error, beside the features'."""
    decoder_channels: int = Field(128, ge=0, le=65_536)
    """The decoder only shows dreams, and nothing else learns from it. 0 leaves it out."""

    @property
    def decodes(self) -> bool:  # type: ignore[override]
        return self.decoder_channels > 0

    def latent(self, data: DataSpec) -> LatentSpec:
        return LatentSpec(tokens=self.all_patches(data), width=self.model_width + self.sensed(data))


class WindowConfig(SequenceModelConfig):
    width: Width
    blocks: Depth
    heads: Width
    expansion: Depth
    """The feed-forward layer's width, as a multiple of `width`."""
    dropout: float = Field(0.1, ge=0, lt=1)
    history: Depth
    """The frames from which the next is predicted."""
    frame_skip: Depth = 1
    """A prediction reaches so many frames ahead, from their joined actions. DINO-WM's paper has 5.
    Dreams stand still between, so above 1 no agent can learn through them."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"make width a multiple of heads = {self.heads}")
        return self

    def state(self, latent: LatentSpec, frames: int) -> StateSpec:
        if self.history >= frames:
            raise UserError(
                f"sequence_model.history = {self.history} leaves nothing to predict of a sequence "
                f"of {frames} frames (wm.sequence_length). Lower it."
            )
        if (reach := self.history * self.frame_skip) >= frames:
            raise UserError(
                f"sequence_model.frame_skip = {self.frame_skip} needs wm.sequence_length above "
                f"{reach}. Raise that."
            )
        z, smooth = latent.tokens * latent.width, self.frame_skip == 1
        return StateSpec(h=self.width, z=z, scenery=latent.scenery, differentiable=smooth)

    def _specimen(self, width: int, depth: int, latent: LatentSpec) -> Specimen:
        sizes = {"width": width, "blocks": depth, "heads": 4, "expansion": 4}
        config = self.model_validate({"name": self.name} | sizes)
        return Specimen(config, latent, config.history + 1)


class DINOWMConfig(WindowConfig):
    """DINO-WM's predictor, which gives all of the next frame's tokens in one pass."""

    width: Width = 400
    blocks: Depth = 6
    heads: Width = 16
    expansion: Depth = 5
    history: Depth = 3
    """The frames from which the next is predicted."""

    def state(self, latent: LatentSpec, frames: int) -> StateSpec:
        if latent.classes or latent.vocabulary or latent.embedding:
            raise UserError(
                f"{self.name} needs continuous tokens. Choose another tokenizer.name, such as "
                "dinov2."
            )
        return super().state(latent, frames)

    def design(self) -> RolloutDesign:
        """Table IV's row."""
        return RolloutDesign(
            method="DINO-WM",
            tokenizer="ViT patches (DINOv2)",
            tokens_per_frame=196,
            passes_per_frame=1,
            window=3,
        )

    def specimen(self, width: int, depth: int, frames: int) -> Specimen:
        return self._specimen(width, depth, LatentSpec(tokens=64, width=384))
