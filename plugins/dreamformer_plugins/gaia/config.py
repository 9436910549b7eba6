from math import cos, pi
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from dreamformer_schemas.cost import RolloutDesign
from dreamformer_schemas.parts import Depth, Specimen, Width
from dreamformer_schemas.video import Conditioning, VideoModelConfig


class GAIAConfig(VideoModelConfig):
    """A causal Transformer that samples a frame token by token, from text and actions."""

    adjustable = frozenset({"top_k", "min_p", "guidance", "guidance_plateau"})

    width: Width = 4096
    blocks: Depth = 32
    heads: Width = 32
    action_tokens: Literal["each", "one"] = "each"
    """A token for each of an action's values, or one for them all."""
    shortcuts: bool = False
    """Not in the paper: whatever predicts a token is also handed the token that stood there a
    frame before, the action since, and the sentence. Attention is slow to find them."""
    top_k: NonNegativeInt = 50
    """0 for all."""
    guidance: tuple[NonNegativeFloat, NonNegativeFloat] = (1, 0)
    """s, the scale of the text's guidance, at a frame's first token and at its last."""
    guidance_plateau: NonNegativeInt = 0
    """The frames for which s holds, before it falls along a cosine to the end of the clip."""

    @model_validator(mode="after")
    def _guidance_has_both_sides(self) -> Self:
        shares = self.conditioning
        lacks = (shares.text and not shares.none) or (shares.both and not shares.actions)
        if lacks and self.text_tokens and any(self.guidance):
            raise ValueError(
                "guidance needs clips without their text: raise conditioning.none and "
                "conditioning.actions above 0, or set guidance = [0, 0]"
            )
        return self

    def scale(self, token: float, frame: int, frames: int) -> float:
        """s at a share `token` of the way through one of the `frames` that are sampled."""
        (first, last), past = self.guidance, frame - self.guidance_plateau
        fading = (1 + cos(pi * past / (frames - self.guidance_plateau))) / 2 if past > 0 else 1
        return (first + (last - first) * token) * fading

    def design(self) -> RolloutDesign:
        """Its paper's: 576 image, 32 text and 2 action tokens."""
        return RolloutDesign(
            method="GAIA-1",
            tokenizer="VQ-GAN",
            tokens_per_frame=610,
            passes_per_frame=576,
            window=26,
            restarts=True,
        )

    def specimen(self, width: int, depth: int, frames: int) -> Specimen:
        return self._specimen(width, depth, 8, frames)


class IRISConfig(GAIAConfig):
    """The same Transformer at IRIS's size, with one action token and no text."""

    width: Width = 256
    blocks: Depth = 10
    heads: Width = 4
    dropout: float = Field(0.1, ge=0, lt=1)
    text_tokens: int = Field(0, ge=0, le=512)
    conditioning: Conditioning = Conditioning(none=0, actions=1, text=0, both=0)
    action_tokens: Literal["each", "one"] = "one"
    top_k: NonNegativeInt = 0

    def design(self) -> RolloutDesign:
        """Unlike Table IV, this counts the action's token, and the window of IRIS's code."""
        return RolloutDesign(
            method="IRIS, as built",
            tokenizer="VQ-GAN",
            tokens_per_frame=17,
            passes_per_frame=16,
            window=20,
            restarts=True,
        )

    def specimen(self, width: int, depth: int, frames: int) -> Specimen:
        return self._specimen(width, depth, 4, frames)
