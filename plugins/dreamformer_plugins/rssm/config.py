from pydantic import Field, NonNegativeFloat

from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import RolloutDesign
from dreamformer_schemas.parts import (
    LatentSpec,
    Probability,
    SequenceModelConfig,
    Specimen,
    StateSpec,
    Width,
)


class RSSMConfig(SequenceModelConfig):
    """DreamerV2's recurrent state-space model, at LUMOS's sizes."""

    width: Width = 1024
    """Of h."""
    hidden: Width = 1000
    categories: Width = 32
    classes: int = Field(32, ge=2, le=65_536)
    kl_weight: NonNegativeFloat = 0.3
    kl_balance: Probability = 0.8
    """The share of the KL's gradient that goes to the prior."""

    def state(self, latent: LatentSpec, frames: int) -> StateSpec:
        if not latent.embedding:
            raise UserError(
                f"{self.name} infers z from h and a frame's embedding, but the tokenizer draws a z "
                "of its own. Choose another tokenizer.name, such as autoencoder."
            )
        if self.categories > latent.width:
            raise UserError(
                f"sequence_model.categories = {self.categories} exceeds the embedding's width of "
                f"{latent.width}. Lower it, or widen the embedding."
            )
        z = self.categories * self.classes
        return StateSpec(h=self.width, z=z, differentiable=True, filtered=True)

    def design(self) -> RolloutDesign:
        return RolloutDesign(
            method="RSSM", tokenizer="CNN", tokens_per_frame=1, passes_per_frame=1, attention="none"
        )

    def specimen(self, width: int, depth: int, frames: int) -> Specimen:
        """It has one recurrent layer, whatever the depth."""
        config = RSSMConfig(name=self.name, width=width, hidden=width)
        return Specimen(config, LatentSpec(tokens=1, width=1024, embedding=True), frames)
