"""What an evaluation was, and what came of it."""

from typing import Any

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt

from dreamformer_schemas.base import Schema
from dreamformer_schemas.data import Origin
from dreamformer_schemas.run import StageName

Interval = tuple[float, float]  # 95%: low, high
Wording = str | tuple[str, ...]  # a task's sentence, or several to draw from


def optional(default: Any) -> Any:
    """A key that is written only where it applies."""
    return Field(default, exclude_if=lambda value: value == default)


class Metric(Schema):
    """A number that each episode earns. An evaluation gives its mean."""

    name: str
    title: str
    limits: tuple[float, float] | None = None
    """The least and the most that an episode can earn, where both are known."""
    rate: bool = False
    """Whether an episode earns either 0 or 1."""


SUCCESS = Metric(name="success", title="Success", limits=(0, 1), rate=True)


class ReferenceHeader(Schema):
    """Describes the training frames in `reference.safetensors`."""

    version: int = 2
    cameras: tuple[str, ...]
    """The tensors that are images. The others are the states that they show."""
    scenes: tuple[str | None, ...]
    """The scene of each frame, where it is known."""
    sentences: tuple[str, ...] = ()
    """The commonest labels of the training frames, in falling order."""


class Conditions(Schema):
    """All that decides a result. Evaluations share a folder only if all of it is equal.

    A chain is one episode: a start, and one or more instructions in a row.
    """

    simulator: str
    simulator_version: str
    simulator_settings: dict[str, JsonValue] = optional({})
    """Those that are not at their defaults. `sentences_file` is a hash of any `--sentences`."""
    renderer: str | None
    """None for a policy that sees no images."""
    scene: str
    split: str | None
    """The split whose training scenes are exactly the run's; none if no split is claimed."""
    policy: str
    policy_hash: str | None = optional(None)
    """Stands for the code of other packages that the policy runs, and for what else it reads."""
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
    sentences: dict[str, Wording]
    """The instruction given for each task, or several, of which each attempt gets one."""
    dreamformer_version: str
    """Releases that score alike count as equal."""
    metric_definitions: tuple[Metric, ...] = optional(())
    """The benchmark's own. Without any, chains are scored by their tasks done in a row."""

    @property
    def noun(self) -> str:
        return "episode" if self.metric_definitions else "chain"

    @property
    def has_success(self) -> bool:
        """Whether the benchmark can tell that a task has been done."""
        return not self.metric_definitions or SUCCESS in self.metric_definitions


class TrainingData(Schema):
    """What one stage trained on."""

    training_frames: int
    attempted_frames: int = optional(0)
    """Those of them that are a policy's own attempts in a simulator."""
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
    """Empty for a policy that needs no training."""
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
    metrics: dict[str, float] = optional({})
    reasons: tuple[str, ...]
    """Each way in which the policy or the renderer departs from the official protocol."""
    renderer_error: float | None = None
    """As measured by the process that ran this chain."""


class TaskCount(Schema):
    success: NonNegativeInt
    total: PositiveInt


class EpisodeResult(Schema):
    index: NonNegativeInt
    tasks: tuple[str, ...]
    steps: PositiveInt
    metrics: dict[str, float]


class Video(Schema):
    """One instruction of one chain."""

    path: str
    """Relative to the evaluation's folder."""
    chain: NonNegativeInt
    task: str
    text: str
    success: bool | None
    """None where the benchmark has no rule for it."""


class EvalResult(EvalSetup):
    """`evaluation.json`, and what `eval --json` prints.

    A benchmark with metrics of its own gives `metrics`, `metric_intervals` and `episodes`. Any
    other gives `avg_seq_len`, `chain_sr`, their intervals and `chains`.
    """

    metrics: dict[str, float] = optional({})
    """The mean of each over the episodes."""
    metric_intervals: dict[str, Interval | None] = optional({})
    """None for a single episode of a metric that has no limits."""
    avg_seq_len: float | None = optional(None)
    avg_seq_len_interval: Interval | None = optional(None)
    chain_sr: dict[str, float] = optional({})
    """For "1", "2" and so on, the share of chains that scored at least that."""
    chain_sr_intervals: dict[str, Interval] = optional({})
    task_info: dict[str, TaskCount]
    """Counts of the tasks that were attempted."""
    renderer_error: float | None
    """How far training frames are from their states rendered again, of 255, on the worst of the
    machines that ran chains; none if unchecked."""
    standard: bool
    """Whether there are no `reasons`, so that the score stands beside published ones."""
    complete: bool
    """False while some of the `chain_count` chains have not been run."""
    videos: tuple[Video, ...] = ()
    chains: tuple[ChainResult, ...] = optional(())
    episodes: tuple[EpisodeResult, ...] = optional(())

    @property
    def indices(self) -> list[int]:
        """The numbers of the chains that have been run."""
        return [each.index for each in self.episodes or self.chains]


class Attempt(Schema):
    """One typed instruction."""

    text: str
    tasks_done: dict[str, PositiveInt]
    """Each task that the success rules saw done, and the step at which they first saw it."""
    steps: PositiveInt
    """Fewer than were allowed if the episode ended."""


class RolloutResult(Schema):
    """What `rollout --json` prints."""

    simulator: str
    scene: str
    chain: NonNegativeInt | None
    """The chain at whose start it began; none for a random start."""
    video: str
    instructions: tuple[Attempt, ...]
    """Those that were given before the episode ended."""
    metrics: dict[str, float] = optional({})
