from pydantic import PositiveFloat, PositiveInt

from dreamformer_schemas.agent_parts import HeadConfig
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import LatentSpec, LoggerConfig, RewardConfig, TokenizerConfig


class HuberConfig(RewardConfig):
    """Minus the Huber distance between two states."""

    delta: PositiveFloat = 1
    """The difference beyond which the distance grows linearly."""


class LogisticConfig(HeadConfig):
    """A logistic distribution of fixed scale around each action."""

    offers = frozenset({"sample_gradients"})

    scale: PositiveFloat = 0.1


class ThumbnailConfig(TokenizerConfig):
    """A linear autoencoder of each view's thumbnail."""

    side: PositiveInt = 8
    """Of a thumbnail, in pixels."""
    width: PositiveInt = 32
    """Of the latent."""

    def latent(self, data: DataSpec) -> LatentSpec:
        if not data.cameras:
            raise UserError(f"{self.name} needs data with at least one camera.")
        return LatentSpec(tokens=1, width=self.width)


class LowestConfig(LoggerConfig):
    """Keeps the line in which one figure was lowest."""

    figure: str = "loss"
