from abc import ABC, abstractmethod

from torch import Tensor

from dreamformer.interfaces.sequence_model import Rollout
from dreamformer.nn.noise import Noise


class Futures(ABC):
    """What may follow one episode's present state, in the world model."""

    @abstractmethod
    def of_policy(self, count: int, steps: int) -> Rollout:
        """`count` rollouts under actions that the policy samples."""

    @abstractmethod
    def of_actions(self, actions: Tensor) -> Rollout:
        """Under these actions (count, steps, A)."""

    @abstractmethod
    def score(self, rollout: Rollout) -> Tensor:
        """(count,): higher for a rollout that follows the instruction better."""


class Planner(ABC):
    """Chooses a policy's next actions at inference. Built as `target(config)`."""

    @abstractmethod
    def plan(self, futures: Futures, chunk: int, noise: Noise) -> Tensor:
        """The next `chunk` actions, (chunk, A)."""
