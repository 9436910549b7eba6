from typing import Self

from pydantic import NonNegativeFloat, NonNegativeInt, model_validator

from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import RolloutDesign
from dreamformer_schemas.parts import Depth, LatentSpec, Probability, Specimen, StateSpec, Width
from dreamformer_schemas.video import Conditioning, VideoModelConfig

CLIP = 16  # frames, in its paper


class WorldDreamerConfig(VideoModelConfig):
    """The Spatial Temporal Patchwise Transformer, which decodes a clip's tokens in parallel."""

    adjustable = frozenset({"passes", "guidance", "temperature", "top_k", "min_p", "overlap"})

    width: Width = 1024
    blocks: Depth = 24
    heads: Width = 16
    conditioning: Conditioning = Conditioning(none=0.1, actions=0.3, text=0.3, both=0.3)
    patches: Depth = 2
    """s: attention stays inside each of s x s parts of the picture."""
    groups: Width = 1
    """Of the 3D convolution's channels."""
    shortcuts: bool = False
    """Not in the paper: each token is also handed its frame's prompt, the latest known token in
    its place, and the sum of the actions since. Attention is slow to find them."""
    prefix_share: Probability = 0
    """Not in the paper: the share of training clips whose first frames are known, and whose later
    frames each have a mask of their own. Shared masks never show that, yet prediction asks it."""
    still_weight: NonNegativeFloat = 0
    """Of a second loss, on each clip's first frame as a still, with no other frame to look at."""
    overlap: Depth = 1
    """The known frames with which a clip begins, where a video is longer than one clip."""
    passes: Depth = 10
    guidance: NonNegativeFloat = 1
    """beta, the scale of the prompt's guidance."""
    temperature: NonNegativeFloat = 4.5
    """Of the Gumbel noise on each token's confidence. It falls to 0 over the passes."""
    top_k: NonNegativeInt = 0
    """0 for all."""

    @model_validator(mode="after")
    def _guidance_has_both_sides(self) -> Self:
        if self.guidance and not self.conditioning.none:
            raise ValueError("guidance needs conditioning.none above 0; or set guidance = 0")
        return self

    def state(self, latent: LatentSpec, frames: int) -> StateSpec:
        state = super().state(latent, frames)
        for name, value, wholes in (
            ("patches", self.patches, latent.grid or ()),
            ("groups", self.groups, (self.width,)),
        ):
            for whole in wholes:
                if whole % value:
                    of = "a side of the grid" if name == "patches" else "the width"
                    raise UserError(
                        f"sequence_model.{name} = {value} does not divide {of}, {whole}."
                    )
        if self.overlap >= frames:
            raise UserError(
                f"sequence_model.overlap = {self.overlap} leaves nothing to predict of a clip of "
                f"{frames} frames (wm.sequence_length). Lower it."
            )
        return state

    def design(self) -> RolloutDesign:
        return RolloutDesign(
            method="WorldDreamer",
            tokenizer="VQ-GAN",
            tokens_per_frame=256,
            passes_per_frame=self.passes / CLIP,
            attention="clip",
            window=CLIP,
            queries_per_token=self.passes,
            patches=self.patches**2,
        )

    def specimen(self, width: int, depth: int, frames: int) -> Specimen:
        return self._specimen(width, depth, 8, CLIP, guidance=0)
