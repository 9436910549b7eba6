from math import prod

from pydantic import Field, NonNegativeFloat

from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import LatentSpec, SensingTokenizerConfig, Width


class KeypointsConfig(SensingTokenizerConfig):
    """Each view as a few points, from which it is decoded again. Not in the paper."""

    points: Width = 12
    """In each view."""
    values: Width = 2
    """What a point holds besides its position, such as whether its object is in sight."""
    channels: Width = 32
    patch: int = Field(4, ge=1, le=64)
    """The side, in pixels, of one cell of the maps on which points are found and decoded."""
    noise: NonNegativeFloat = 0.01
    """On a point while it learns to decode, in units of half a view's side."""
    rarity: float = Field(0.5, ge=0, le=1)
    """A pixel's error is divided by its colour's area in the frame, to this power."""
    slowness: NonNegativeFloat = 15
    """The weight of the points' movement between frames, beside the summed squared error."""
    scenery: str = ""
    """A fixed camera, from whose mean colour the decoder chooses its backdrop. The points then
    need not say which scene it is, and an agent cannot learn each scene by heart from them."""

    def latent(self, data: DataSpec) -> LatentSpec:
        if not data.cameras:
            raise UserError(f"{self.name} needs data with at least one camera.")
        for camera, size in data.cameras.items():
            if min(size) <= self.patch:
                raise UserError(
                    f"tokenizer.patch = {self.patch} leaves {camera} ({size[0]}x{size[1]}) one "
                    "cell, in which a point cannot move. Lower it, or use larger frames."
                )
        if self.scenery and self.scenery not in data.cameras:
            raise UserError(
                f"tokenizer.scenery names the camera {self.scenery}, but the data's are: "
                f"{', '.join(data.cameras)}. Name a fixed one, or add --set tokenizer.scenery=."
            )
        points, scenery = (len(data.cameras), self.points, 2 + self.values), 3 * bool(self.scenery)
        width = prod(points) + self.sensed(data) + scenery
        return LatentSpec(tokens=1, width=width, scenery=scenery, points=points)
