"""What `diagnose` prints."""

from dreamformer_schemas.base import Schema
from dreamformer_schemas.dream import Fidelity
from dreamformer_schemas.results import TaskCount


class LatentUse(Schema):
    width: int
    effective_dimensions: float
    """The exponential of the entropy of the variances along the latent's principal axes."""
    entropy: float | None = None
    """Of a categorical posterior, as a share of the most that it could have."""
    classes_used: float | None = None
    """The share of its classes that are the likeliest in some frame."""


class ProbeError(Schema):
    """Median distances from the truth, in the data's units."""

    probe: float
    constant: float
    """Of always guessing the median."""


class WorldModelDiagnosis(Fidelity):
    latent: LatentUse
    probes: dict[str, ProbeError]


class ReplayRates(Schema):
    """The shares of held-out labels whose task the judge saw done."""

    labels: int
    recorded: float
    """In the recorded frames. This is as high as the judge lets the next go."""
    dreamt: float
    """In the dream that follows the label's first frame, under its own actions."""
    shuffled: float
    """Under the actions of another task's label. A model in which actions matter keeps this low."""


class ReplaySuccess(ReplayRates):
    tasks: dict[str, ReplayRates]
    failures: ReplayRates | None = None
    """Of a policy's held-out failures, if the data has any. Every success here is a false one."""


class SnapshotScore(Schema):
    step: int
    avg_seq_len: float | None
    metrics: dict[str, float] = {}
    """In its place, for a benchmark with metrics of its own."""
    task_info: dict[str, TaskCount]


class Diagnosis(Schema):
    """What `diagnose` prints, and keeps in the run as `diagnosis.json`."""

    version: int = 1
    steps: dict[str, int]
    """Of the weights of each stage."""
    held_out: bool
    """False if the data has no validation part, so that training frames stood in."""
    world_model: WorldModelDiagnosis | None
    """None for a model-free agent."""
    replay_success: ReplaySuccess | None
    """None without a world model, or without labels."""
    agent: dict[str, float]
    """The algorithm's own figures; empty if no agent has been trained."""
    snapshots: tuple[SnapshotScore, ...]
    advice: tuple[str, ...]
    """What is wrong, and what to try."""
