"""What a run, and each of its stages, was made from."""

from typing import Literal

from dreamformer_schemas.base import Schema
from dreamformer_schemas.data import DataSpec, Origin
from dreamformer_schemas.scaling import Scaling

StageName = Literal["wm", "agent"]


class DataRecord(Schema):
    """The data that a stage trains on."""

    paths: tuple[str, ...]
    """Absolute, or relative to the run where the data lies inside it."""
    infer_episodes: bool = False
    stated_scenes: str | None = None
    """The scenes that the user stated for frames whose scene the data does not give."""
    split: str | None = None
    """The split that selected the training episodes."""
    fingerprint: str
    spec: DataSpec
    origin: Origin
    scenes: str | None
    """The scenes of the training frames, as sorted letters; none if any is unknown."""
    training_frames: int
    frame_rate: float | None = None
    """Frames a second; none where the run did not record it."""


class NamedRecipe(Schema):
    name: str
    digest: str
    """A hash of what it gave for one stage, before any `--set`."""


class RunManifest(Schema):
    """`run.json`."""

    version: int = 1
    recipes: dict[StageName, NamedRecipe]
    """The recipe that each stage began from."""


class StageManifest(Schema):
    """`stage.json`, in the folder of each stage that has begun."""

    data: DataRecord
    world_model: str | None = None
    """A hash of the world model's weights that an agent trains in."""
    world_model_data: DataRecord | None = None
    """What those weights were trained on."""
    language_model: str | None = None
    """A hash of the language model that the stage has learnt from."""
    borrowed_from: str | None = None
    """The run from which a world model was copied."""
    scaling: Scaling | None = None
    """None where the networks see the data's own values."""
    parameters: int
    versions: dict[str, str]


class TrainingState(Schema):
    """How far a stage has come. Random numbers follow from the seed and the step alone."""

    step: int = 0
    seconds: float = 0


class StageSummary(Schema):
    """What `train` prints."""

    run: str
    stage: StageName
    step: int
    seconds: float
    parameters: int
    metrics: dict[str, float]
    """The last that were logged."""
