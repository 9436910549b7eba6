from math import prod
from typing import Literal

from pydantic import Field, NonNegativeFloat

from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Size
from dreamformer_schemas.parts import (
    Depth,
    LatentSpec,
    ModelName,
    Probability,
    TokenizerConfig,
    Width,
)


class VQGANConfig(TokenizerConfig):
    """One camera as a grid of token ids, with GAIA-1's losses."""

    adjustable = frozenset({"teacher"})  # a copy may lie elsewhere

    camera: str = ""
    """By default the one with the largest pictures."""
    grid: tuple[Depth, Depth] = (18, 32)
    """Tokens down and across. A picture is resized to this many times the stride."""
    patch: int = Field(1, ge=1, le=64)
    """The first layer's stride. Each stage after the first doubles it."""
    channels: tuple[Width, ...] = Field((128, 128, 256, 256, 512), min_length=1, max_length=8)
    """Of each stage."""
    blocks: Depth = 2
    """Residual blocks in each stage."""
    encoder_kernel: Literal[1, 3] = 3
    """With 1 a token depends on its own cell alone, so it holds still while that does."""
    codes: int = Field(8192, ge=2, le=2**20)
    """K: the vocabulary."""
    code_width: Width = 8
    l1_weight: NonNegativeFloat = 0.2
    l2_weight: NonNegativeFloat = 2
    rarity: Probability = 0
    """Not in the paper: a pixel's errors are divided by its colour's area, to this power."""
    codebook_weight: NonNegativeFloat = 1
    commitment: NonNegativeFloat = 0.25
    """The weight of the encoder's pull toward its code, beside the code's toward the encoder."""
    perceptual_weight: NonNegativeFloat = 0.1
    adversarial_weight: NonNegativeFloat = 1
    distillation_weight: NonNegativeFloat = 0.1
    discriminator: tuple[Width, ...] = Field((64, 128, 256), min_length=1, max_length=8)
    """The channels of each of its stages."""
    teacher: ModelName = "facebook/dinov2-small"
    """A DINOv2 model on Hugging Face, or a folder. It gives the perceptual features too."""
    teacher_width: Width = 384
    teacher_patches: int = Field(16, ge=1, le=64)
    """The teacher sees each picture as this many of its patches down and across."""
    perceptual_layers: Depth = 6
    """The teacher's first so many layers are compared."""

    @property
    def size(self) -> Size:
        """At which a picture is encoded."""
        stride = self.patch * 2 ** (len(self.channels) - 1)
        return self.grid[0] * stride, self.grid[1] * stride

    def pretrained(self) -> tuple[str, ...]:
        return (self.teacher,) if self.perceptual_weight or self.distillation_weight else ()

    def fields(self, data: DataSpec) -> tuple[str, ...]:
        if not data.cameras:
            raise UserError(f"{self.name} needs data with at least one camera.")
        camera = self.camera or max(sorted(data.cameras), key=lambda c: prod(data.cameras[c]))
        return data.some_cameras([camera], "tokenizer.camera")

    def latent(self, data: DataSpec) -> LatentSpec:
        self.fields(data)
        return LatentSpec(
            tokens=prod(self.grid), width=self.code_width, vocabulary=self.codes, grid=self.grid
        )
