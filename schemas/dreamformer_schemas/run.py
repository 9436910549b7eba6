"""What a run, and each of its stages, was made from."""

from typing import TYPE_CHECKING, Literal

from pydantic import JsonValue

from dreamformer_schemas.base import Schema
from dreamformer_schemas.data import DataSpec, Origin
from dreamformer_schemas.scaling import Scaling

if TYPE_CHECKING:
    from dreamformer_schemas.parts import AlgorithmConfig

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
    attempted_frames: int = 0
    """Those of them that are a policy's own attempts in a simulator."""
    frame_rate: float | None = None
    """Frames a second; none where the run did not record it."""


class NamedRecipe(Schema):
    name: str
    digest: str
    """A hash of what it gave for one stage, before any `--set`."""


class RunManifest(Schema):
    """`run.json`."""

    version: int = 2
    recipes: dict[StageName, NamedRecipe]
    """The recipe that each stage began from."""


class PhaseState(Schema):
    updates: int = 0
    seconds: float = 0


class TrainingState(Schema):
    """How far a stage has come. Random numbers follow from the seed and the step alone."""

    step: int = 0
    seconds: float = 0
    phases: dict[str, PhaseState] = {}
    """Each phase's own count, in order. Those that have not begun are here too."""
    cut_short: bool = False
    """Whether `minutes` has ended one of its phases before that had its share of `steps`."""

    def untrained(self, step: int | None = None) -> list[str]:
        """The phases that have had no update, or had had none at an earlier `step`."""
        names, before = [], 0
        for name, phase in self.phases.items():
            if not phase.updates or (step is not None and step <= before):
                names.append(name)
            before += phase.updates
        return names

    def share_done(self, config: "AlgorithmConfig") -> float:
        """By whichever of its limits is nearer."""
        by_steps = self.step / config.steps if config.steps else 0
        by_time = self.seconds / (60 * config.minutes) if config.minutes else 0
        return max(by_steps, by_time)

    def is_finished(self, config: "AlgorithmConfig") -> bool:
        return self.share_done(config) >= 1 and not self.untrained()

    def is_cut_short(self, config: "AlgorithmConfig") -> bool:
        """Whether the clock took updates from it. With no limit of steps it had none to take."""
        early = self.is_finished(config) and self.step < config.steps
        return bool(config.steps) and (self.cut_short or early)


class Hardware(Schema):
    """What a stage trained on, from one step onward."""

    from_step: int
    device: str
    device_name: str
    precision: str
    processes: int


class StageManifest(Schema):
    """`stage.json`, in the folder of each stage that has begun."""

    settings: dict[str, JsonValue] | None = None
    """The sections of the recipe that it trains with. Format version 1 did not record them."""
    hardware: tuple[Hardware, ...] = ()
    data: DataRecord
    world_model: str | None = None
    """A hash of the world model's weights that an agent trains in."""
    world_model_data: DataRecord | None = None
    """What those weights were trained on."""
    world_model_state: TrainingState | None = None
    """How far their training had come."""
    language_model: str | None = None
    """A hash of the language model that the stage has learnt from."""
    borrowed_from: str | None = None
    """The run from which a world model was copied."""
    scaling: Scaling | None = None
    """None where the networks see the data's own values."""
    parameters: int
    versions: dict[str, str]


class StageSummary(Schema):
    """What `train` prints."""

    run: str
    stage: StageName
    step: int
    seconds: float
    phases: dict[str, PhaseState]
    cut_short: bool
    """Whether `minutes` ended the stage, or one of its phases, before `steps` would have."""
    device: str | None
    """With the next, of the latest updates. Format version 1 did not record them."""
    precision: str | None
    parameters: int
    metrics: dict[str, float]
    """The last that were logged."""
