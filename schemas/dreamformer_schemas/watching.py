"""What a stage shows while it trains, and what `train --dry-run` prints."""

from datetime import datetime

from dreamformer_schemas.base import Schema
from dreamformer_schemas.diagnosis import ReplaySuccess
from dreamformer_schemas.run import StageName, TrainingState

PREVIEW_SHARE = 0.05  # of the training time, by default


class Memory(Schema):
    """The most that one process has held, in bytes."""

    host: int
    gpu: int | None = None


class Status(Schema):
    """`status.json`. It is ahead of the weights, which change only at a checkpoint."""

    state: TrainingState
    time: datetime
    updates_per_second: float
    """Since the status before."""
    peak_memory: Memory
    """Since the command began."""


class Preview(Schema):
    """A look at a world model that is still training. A picture may lie beside its file."""

    step: int
    seconds: float
    """The training time before it."""
    dream_seconds: float = 0
    replay_seconds: float = 0
    """What each of its parts took; 0 for one that was left out."""
    held_out: bool = True
    """Whether its clips are validation data."""
    replay_success: ReplaySuccess | None = None


class PhaseEstimate(Schema):
    name: str
    updates: int
    """Those that are left to make."""
    seconds_per_update: float


class DryRun(Schema):
    """What the rest of a stage will need on this machine."""

    run: str
    stage: StageName
    device: str
    precision: str
    processes: int
    parameters: int
    step: int
    """The updates that the run has already."""
    phases: tuple[PhaseEstimate, ...]
    cut_short: bool
    """Whether `minutes` will end the stage, or one of its phases, before `steps` would."""
    seconds: dict[str, float]
    """By what they are spent on."""
    total_seconds: float
    peak_memory: Memory
    disk: dict[str, int]
    """The bytes that the run's folder will gain, at most, by what they hold."""
    total_disk: int
    free_disk: int
