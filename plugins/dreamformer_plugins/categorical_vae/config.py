from typing import Literal, Self

from pydantic import Field, NonNegativeFloat

from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Size
from dreamformer_schemas.parts import (
    Depth,
    LatentSpec,
    SensingTokenizerConfig,
    Width,
)


class ViewsConfig(SensingTokenizerConfig):
    adjustable = frozenset({"channels_last"})

    cameras: tuple[str, ...] = ()
    """By default, all that the data has."""
    side: Width | None = None
    """Each side of a view that is longer than this is shrunk to it."""
    encoder: Literal["resnet", "cnn"] = "resnet"
    """A ResNet with a spatial softmax, or strided convolutions whose last map is flattened."""
    channels: tuple[Width, ...] = Field((64, 128, 256, 512), min_length=1, max_length=8)
    """Of each of the encoder's stages."""
    blocks: Depth = 2
    """Residual blocks in each stage of a ResNet."""
    patch: Literal[2, 4] = 2
    """The stride of a `cnn`'s first layer, and of a decoder's last."""
    features: Width = 1024
    """The layer that joins the views."""
    decoder_channels: Width = 32
    """Of a decoder's largest map; each smaller map has twice as many."""
    norm: Literal["group", "batch"] = "group"
    """Batch statistics depend on how a batch is divided, and leak later frames into earlier."""
    reconstruction_weight: NonNegativeFloat = 0.05
    """beta_1, on the squared error in [-1, 1] summed over all the views."""
    reading_weight: NonNegativeFloat = 100
    """Not in the paper: with `proprioception`, a reading's error counts as that of so many values
    of a picture."""
    channels_last: bool = True

    def plain(self) -> Self:
        return self.model_copy(update={"channels_last": False})

    def fields(self, data: DataSpec) -> tuple[str, ...]:
        return (*data.some_cameras(self.cameras, "tokenizer.cameras"), *self.readings(data))

    def sizes(self, data: DataSpec) -> dict[str, Size]:
        """At which each view is encoded."""
        side, views = self.side, self.views(data)
        return {k: (min(h, side), min(w, side)) for k, (h, w) in views.items()} if side else views

    def _check(self, data: DataSpec) -> None:
        if not data.cameras:
            raise UserError(f"{self.name} needs data with at least one camera.")
        stride = 2 ** (len(self.channels) + 1)
        for camera, size in self.sizes(data).items():
            if self.encoder == "resnet" and min(size) <= stride:
                raise UserError(
                    f"tokenizer.channels has {len(self.channels)} stages, which shrink {camera} "
                    f"({size[0]}x{size[1]}) to one pixel, whose spatial softmax is a constant. "
                    "Use fewer stages, or larger frames."
                )


class CategoricalVAEConfig(ViewsConfig):
    """An encoder and a decoder for each view, around one categorical latent."""

    categories: Width = 64
    classes: int = Field(32, ge=2, le=65_536)
    unimix: float = Field(0.01, ge=0, lt=1)
    """The share of the uniform distribution in the posterior."""
    entropy_weight: NonNegativeFloat = 10
    """beta_2."""

    def latent(self, data: DataSpec) -> LatentSpec:
        self._check(data)
        return LatentSpec(tokens=1, width=self.categories * self.classes, classes=self.classes)


class AutoencoderConfig(ViewsConfig):
    """Embeds shrunken views for a sequence model that infers z itself, as an RSSM does."""

    encoder: Literal["resnet", "cnn"] = "cnn"
    channels: tuple[Width, ...] = Field((48, 96, 192, 384), min_length=1, max_length=8)
    features: Width = 2048
    decoder_channels: Width = 48
    reconstruction_weight: NonNegativeFloat = 0.5
    side: Width = 64
    """Each side of a view that is longer than this is shrunk to it."""

    def latent(self, data: DataSpec) -> LatentSpec:
        self._check(data)
        return LatentSpec(tokens=1, width=self.features, embedding=True)
