from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dreamformer.interfaces.data_source import Frames
from dreamformer.interfaces.policy import Action, Observation
from dreamformer_schemas.data import DataSpec, Label, Size

Snapshot = Mapping[str, Any]  # what a benchmark's success rules read


@dataclass(frozen=True)
class Chain:
    """Tasks to do in a row, from the state in the vector fields of `start`."""

    index: int
    tasks: tuple[str, ...]
    start: Observation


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

    @abstractmethod
    def step(self, action: Action) -> None: ...

    @abstractmethod
    def observe(self, cameras: Mapping[str, Size]) -> Observation:
        """Every vector field, and these cameras rendered at these sizes."""

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @abstractmethod
    def close(self) -> None: ...


class Benchmark(ABC):
    """A simulator with its chains and success rules. Built as `target(config)`, and picklable."""

    spec: DataSpec
    """The fields of an observation, with each camera at its native size."""
    sensors: tuple[str, ...]
    """The fields that the robot senses for itself."""
    renderers: tuple[str, ...]
    """The first is the default. The last works on any machine: use it if nothing is rendered."""
    scenes: tuple[str, ...]
    chain_scene: str
    """The scene that the chains are set in."""
    official_steps: int | None
    """The steps that the official protocol allows an instruction; none if no score is official."""
    step_rate: float = 30
    """Steps a second."""

    @abstractmethod
    def version(self) -> str:
        """What a score depends on besides the policy, such as the simulator's commit."""

    @abstractmethod
    def check_renderer(self, renderer: str) -> None:
        """Raise `UserError`, with the remedy, unless this renderer works on this machine."""

    @abstractmethod
    def simulator(self, scene: str, renderer: str) -> Simulator: ...

    @abstractmethod
    def chains(self) -> Sequence[Chain]: ...

    @abstractmethod
    def sentence(self, task: str) -> str:
        """The instruction that evaluation gives for a task."""

    @abstractmethod
    def tasks_done(self, start: Snapshot, end: Snapshot) -> set[str]: ...

    def task_done(self, task: str, start: Snapshot, end: Snapshot) -> bool:
        """Asked after every step of an evaluation, so worth overriding with a single rule."""
        return task in self.tasks_done(start, end)

    @abstractmethod
    def play(
        self, simulator: Simulator, scene: str, frames: int, cameras: Mapping[str, Size], seed: int
    ) -> Play:
        """Exactly `frames` frames of scripted play from a random start."""
