from pydantic import Field

from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import LatentSpec, SensingTokenizerConfig, Width

POSE = 4  # x, y, and the cosine and sine of an angle
SMALLEST_VIEW = 4  # pixels


class SpritesConfig(SensingTokenizerConfig):
    """Each view as a backdrop and a few rigid objects that slide and turn. Not in the paper."""

    sprites: int = Field(2, ge=1, le=16)
    """The objects in each view. Each needs a colour of its own."""
    reach: float = Field(0.4, gt=0, le=2)
    """How far an object may extend from its centre, in units of half a view's longer side."""
    side: int = Field(32, ge=4, le=512)
    """The pixels across the picture that is learnt of each object."""
    channels: Width = 16
    rarity: float = Field(0.5, ge=0, le=1)
    """A pixel's error is divided by its colour's area in the frame, to this power."""

    def latent(self, data: DataSpec) -> LatentSpec:
        if not data.cameras or min(map(min, data.cameras.values())) < SMALLEST_VIEW:
            raise UserError(
                f"{self.name} needs data with a camera, and at least {SMALLEST_VIEW} pixels across "
                "each picture."
            )
        poses = len(data.cameras) * self.sprites * POSE
        return LatentSpec(tokens=1, width=poses + self.sensed(data))
