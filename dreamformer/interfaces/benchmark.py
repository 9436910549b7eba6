from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dreamformer.interfaces.data_source import Frames
from dreamformer.interfaces.dialect import Dialect
from dreamformer.interfaces.policy import Action, Observation
from dreamformer_schemas.data import DataSpec, Label, Size
from dreamformer_schemas.results import Conditions, Metric

Snapshot = Mapping[str, Any]  # what a benchmark's success rules read


@dataclass(frozen=True)
class Chain:
    """One episode: a task, or several in a row, from the state in the vector fields of `start`."""

    index: int
    tasks: tuple[str, ...]
    start: Observation


@dataclass(frozen=True)
class Feedback:
    """What a step gives besides the next observation."""

    reward: float = 0
    ended: bool = False


@dataclass(frozen=True)
class Outcome:
    """How an episode went."""

    success: bool
    """Whether all its tasks were done."""
    rewards: Sequence[float]
    """One for each step."""
    end: Snapshot


@dataclass(frozen=True)
class Play:
    """One recorded episode. Its labels count frames from its own start."""

    frames: Frames
    labels: list[Label]


class Simulator(ABC):
    """One scene. A process holds one at a time, and resets it before any other use."""

    @abstractmethod
    def reset(self, state: Observation) -> None:
        """Go to the state in these vector fields. Nothing of an earlier episode survives."""

    def start(self, chain: Chain) -> None:
        """Begin an episode. Override it where a start is drawn from the chain's index."""
        self.reset(chain.start)

    @abstractmethod
    def step(self, action: Action) -> Feedback | None:
        """None stands for no reward and no end."""

    @abstractmethod
    def observe(self, cameras: Mapping[str, Size]) -> Observation:
        """Every vector field, and these cameras rendered at these sizes."""

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @abstractmethod
    def close(self) -> None: ...


class Benchmark(ABC):
    """A simulator with its episodes and their scoring. Built as `target(config)`, and picklable."""

    spec: DataSpec
    """The fields of an observation, with each camera at its native size."""
    sensors: tuple[str, ...]
    """The fields that the robot senses for itself."""
    renderers: tuple[str, ...]
    """The first is the default. The last works on any machine: use it if nothing is rendered."""
    scenes: tuple[str, ...] = ("A",)
    chain_scene: str = "A"
    """The scene that the chains are set in."""
    official_steps: int | None
    """The steps that the official protocol allows an instruction; none if no score is official."""
    step_rate: float = 30
    """Steps a second."""
    renderer_tolerance: float = 8
    """How far, of 255, training frames may be from their states rendered again."""
    step_limit: int | None = None
    """The steps that it allows an instruction; none leaves that to the recipe's `eval.steps`."""
    episodes: int | None = None
    """A whole evaluation is the first so many chains. With none it is all of them, and the
    recipe's `eval.chains` says how many to run."""
    metrics: tuple[Metric, ...] = ()
    """What `measure` gives. Without any, a chain's score is its number of tasks done in a row."""
    stops_at_success: bool = True
    """Whether an episode ends once its last task is done, or goes on earning rewards."""
    dialect: ClassVar[Dialect] = Dialect()
    """How other programs word its observations and actions."""

    @property
    def noun(self) -> str:
        return "episode" if self.metrics else "chain"

    @property
    def state_fields(self) -> tuple[str, ...]:
        """The vector fields from which a simulator's `reset` restores a frame; none if it can't."""
        return tuple(self.spec.vectors)

    @property
    def has_play(self) -> bool:
        return type(self).play is not Benchmark.play

    @abstractmethod
    def version(self) -> str:
        """What a score depends on besides the policy, such as the simulator's commit."""

    @abstractmethod
    def check_renderer(self, renderer: str) -> None:
        """Raise `UserError`, with the remedy, unless this renderer works on this machine."""

    def render_on(self, gpu: int) -> None:  # noqa: B027
        """Draw on the GPU with this CUDA index, if the renderer uses one and there is one."""

    @abstractmethod
    def simulator(self, scene: str, renderer: str) -> Simulator: ...

    @abstractmethod
    def chains(self) -> Sequence[Chain]: ...

    def chain_for(self, texts: Sequence[str]) -> int:
        """The index of a chain from whose start these typed instructions can be carried out."""
        return 0

    @abstractmethod
    def sentence(self, task: str) -> str:
        """The instruction that evaluation gives for a task."""

    def sentence_for(self, task: str, labels: Sequence[str]) -> str:
        """The same, for a policy whose commonest training labels were these, in falling order.

        A benchmark with no language of its own takes the data's.
        """
        return self.sentence(task)

    @abstractmethod
    def tasks_done(self, start: Snapshot, end: Snapshot) -> set[str]: ...

    def task_done(self, task: str, start: Snapshot, end: Snapshot) -> bool:
        """Asked after every step of an evaluation, so worth overriding with a single rule."""
        return task in self.tasks_done(start, end)

    def measure(self, outcome: Outcome) -> dict[str, float]:
        """An episode's value for each of `metrics`, by name."""
        return {}

    def departures(self, conditions: Conditions) -> tuple[str, ...]:
        """Each way in which these conditions are not the official protocol's."""
        reasons, whole = [], self.episodes or len(self.chains())
        if self.official_steps is None:
            reasons.append(
                f"{conditions.simulator}, version {conditions.simulator_version}, is not the "
                "benchmark's official simulator"
            )
        elif conditions.step_limit != self.official_steps:
            reasons.append(
                f"an instruction gets {conditions.step_limit} steps, not {self.official_steps}"
            )
        if conditions.first_chain + conditions.chain_count > whole:
            reasons.append(f"it takes {self.noun}s beyond the first {whole}")
        elif conditions.chain_count != whole:
            reasons.append(f"it takes {conditions.chain_count} of the {whole} {self.noun}s")
        return tuple(reasons)

    def play(
        self, simulator: Simulator, scene: str, frames: int, cameras: Mapping[str, Size], seed: int
    ) -> Play:
        """Exactly `frames` frames of scripted play from a random start. It is optional."""
        raise NotImplementedError
