"""The base config of each kind of part, and the specs that the parts hand to one another.

A config turns the specs of what feeds it into its own, and raises `UserError` for a combination
that cannot work. That happens before any model is loaded.
"""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from dreamformer_schemas.base import Schema
from dreamformer_schemas.cost import RolloutDesign
from dreamformer_schemas.data import DataSpec


class LatentSpec(Schema):
    """What a tokenizer makes of one frame: `tokens` x `width` values."""

    tokens: PositiveInt
    width: PositiveInt
    classes: PositiveInt | None = None
    """Set where a token is `width / classes` categorical variables."""


class StateSpec(Schema):
    """The model state s = {h, z} of a sequence model."""

    h: PositiveInt
    z: PositiveInt
    differentiable: bool
    """Whether gradients reach the actions of an imagined rollout."""


class PartConfig(Schema):
    """The settings of one part. The first line of a subclass's docstring describes the part."""

    kind: ClassVar[str]
    name: str


class TokenizerConfig(PartConfig):
    kind = "tokenizer"

    @abstractmethod
    def latent(self, data: DataSpec) -> LatentSpec: ...


class SequenceModelConfig(PartConfig):
    kind = "sequence_model"

    @abstractmethod
    def state(self, latent: LatentSpec, frames: int) -> StateSpec:
        """The state over `latent`, when training sequences are `frames` long."""

    def design(self) -> RolloutDesign | None:
        """This model's row of `dreamformer cost`."""
        return None


class RewardConfig(PartConfig):
    kind = "reward"


class LanguageConfig(PartConfig):
    kind = "language"


class PolicyConfig(PartConfig):
    """A policy that needs no training."""

    kind = "policy"


class BenchmarkConfig(PartConfig):
    kind = "benchmark"


class DataFormatConfig(PartConfig):
    """A way in which data sets lie on disk."""

    kind = "data_format"

    infer_episodes: bool = False
    """With no episode index, read each unbroken run of frame numbers as one episode."""

    @classmethod
    @abstractmethod
    def recognises(cls, path: Path) -> bool: ...


class AlgorithmConfig(PartConfig):
    """One training stage. It ends at `steps` or after `minutes`, whichever comes first."""

    steps: NonNegativeInt
    """Updates; 0 for no limit."""
    minutes: NonNegativeFloat = 0
    """Training time; 0 for no limit."""
    batch_size: PositiveInt
    """Sequences in one update, over all processes."""
    seed: int = Field(0, ge=0, lt=2**63)
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 where the hardware has it."""
    gradient_clip: float = Field(100, gt=0)
    """The largest gradient norm, for each optimiser."""
    warmup_steps: NonNegativeInt = 0
    cooldown: float = Field(0, ge=0, le=1)
    """The last share of the stage, over which learning rates fall linearly to zero."""
    log_every: PositiveInt = 50
    validate_every: PositiveInt = 1000
    checkpoint_every: PositiveInt = 5000
    checkpoint_minutes: float = Field(10, gt=0)

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if not (self.steps or self.minutes):
            raise ValueError("steps and minutes are both 0; give one of them a limit")
        return self


class WorldModelAlgorithmConfig(AlgorithmConfig):
    kind = "wm"

    sequence_length: int = Field(64, ge=2, le=4096)
    """T: the frames in a training sequence, and so the most that the model can attend over."""

    def check(self, data: DataSpec) -> None:
        """Refuse data that these settings cannot work with."""


class AgentAlgorithmConfig(AlgorithmConfig):
    kind = "agent"

    def check(self, state: StateSpec, frames: int, model: str) -> None:
        """Refuse sequence model `model`, trained on `frames` frames, if it cannot carry this."""
