"""What an evaluation was, and what came of it."""

from pydantic import JsonValue, NonNegativeInt, PositiveInt

from dreamformer_schemas.base import Schema
from dreamformer_schemas.data import Origin
from dreamformer_schemas.run import StageName

Interval = tuple[float, float]  # 95%: low, high


class ReferenceHeader(Schema):
    """Describes the training frames in `reference.safetensors`."""

    version: int = 1
    cameras: tuple[str, ...]
    """The tensors that are images. The others are the states that they show."""
    scenes: tuple[str | None, ...]
    """The scene of each frame, where it is known."""


class Conditions(Schema):
    """All that decides a result. Evaluations share a folder only if all of it is equal."""

    simulator: str
    simulator_version: str
    renderer: str | None
    """None for a policy that sees no images."""
    scene: str
    split: str | None
    """The split whose training scenes are exactly the run's; none if no split is claimed."""
    policy: str
    weights: str | None
    """The SHA-256 of the weights file; none for a policy that needs no training."""
    inference: dict[str, JsonValue]
    """The agent's inference settings."""
    device: str
    """The kind of device that the policy ran on."""
    first_chain: NonNegativeInt
    chain_count: PositiveInt
    step_limit: PositiveInt
    """Simulator steps allowed for each instruction."""
    seed: NonNegativeInt
    sentences: dict[str, str]
    """The instruction given for each task."""
    dreamformer_version: str


class TrainingData(Schema):
    """What one stage trained on."""

    training_frames: int
    origin: Origin
    scenes: str | None
    """As sorted letters; none if any is unknown."""
    stated_scenes: str | None
    """The scenes that the user stated for frames whose scene the data does not give."""


class EvalSetup(Conditions):
    """`setup.json`: what is known before the first chain."""

    version: int = 1
    training_step: int | None
    trained_on: dict[StageName, TrainingData] = {}
    """Empty for a policy that needs no training. It has no bearing on `standard`."""
    reasons: tuple[str, ...]
    """Each way in which this departs from the official protocol."""


class ChainResult(Schema):
    index: NonNegativeInt
    tasks: tuple[str, ...]
    score: NonNegativeInt
    """How many of the tasks were done."""
    steps: tuple[PositiveInt, ...]
    """The simulator steps spent on each task that was attempted."""


class ChainRecord(Schema):
    """Describes a file in `chains/`, whose one tensor is the chain's actions."""

    version: int = 1
    chain: ChainResult
    reasons: tuple[str, ...]
    """Each way in which the policy or the renderer departs from the official protocol."""
    renderer_error: float | None = None
    """As measured by the process that ran this chain."""


class TaskCount(Schema):
    success: NonNegativeInt
    total: PositiveInt


class CalvinScores(Schema):
    """One entry of the `results.json` that CALVIN's evaluator writes."""

    avg_seq_len: float
    chain_sr: dict[str, float]
    """For "1", "2" and so on, the share of chains that scored at least that."""
    task_info: dict[str, TaskCount]
    """Counts of the tasks that were attempted."""


class Video(Schema):
    """One instruction of one chain."""

    path: str
    """Relative to the evaluation's folder."""
    chain: NonNegativeInt
    task: str
    text: str
    success: bool


class EvalResult(CalvinScores, EvalSetup):
    """`evaluation.json`, and what `eval --json` prints."""

    renderer_error: float | None
    """How far training frames are from their states rendered again, of 255, on the worst of the
    machines that ran chains; none if unchecked."""
    avg_seq_len_interval: Interval
    chain_sr_intervals: dict[str, Interval]
    standard: bool
    """Whether there are no `reasons`, so that the score stands beside published ones."""
    complete: bool
    """False while some of the `chain_count` chains have not been run."""
    videos: tuple[Video, ...] = ()
    chains: tuple[ChainResult, ...]


class Attempt(Schema):
    """One typed instruction."""

    text: str
    tasks_done: dict[str, PositiveInt]
    """Each task that the success rules saw done, and the step at which they first saw it."""


class RolloutResult(Schema):
    """What `rollout --json` prints."""

    simulator: str
    scene: str
    video: str
    instructions: tuple[Attempt, ...]
