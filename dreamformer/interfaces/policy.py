from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Observation = dict[str, NDArray[Any]]  # field -> one frame's value, as in `DataSpec`
Action = NDArray[np.float32]  # (A,)

LONGEST_TEXT = 500  # characters of an instruction; a sentence encoder drops what lies far beyond


@dataclass(frozen=True)
class Goal:
    """An instruction. Only a privileged policy is told the task and the scene."""

    text: str
    task: str | None = None
    scene: str | None = None


class Policy[Carry](ABC):
    """Acts in a simulator. One that needs no training is built as `target(config, spec)`."""

    fields: tuple[str, ...]
    """What it observes. A camera that is not named here is not rendered."""
    privileged: bool = False
    keeps_history: bool = False
    """Whether what it saw under one instruction affects the next."""

    @abstractmethod
    def start(self, seed: int) -> Carry:
        """The carry at the start of a chain. All the policy's randomness follows from `seed`."""

    @abstractmethod
    def instruct(self, goal: Goal, carry: Carry) -> Carry:
        """Called before each instruction."""

    @abstractmethod
    def act(self, observation: Observation, carry: Carry) -> tuple[Action, Carry]: ...

    def looks(self, carry: Carry) -> bool:
        """Whether the next `act` reads its pictures. If not, it may be given older ones again."""
        return True

    def fingerprint(self) -> str | None:
        """Changes whenever its actions may. Without one, an earlier score of it is never reused."""
        return None

    def act_batch(
        self, observations: Sequence[Observation], carries: Sequence[Carry]
    ) -> list[tuple[Action, Carry]]:
        """`act` for several chains, each at its own point. Override it to share one GPU pass."""
        return [self.act(seen, carry) for seen, carry in zip(observations, carries, strict=True)]
