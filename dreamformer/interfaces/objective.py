from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from dreamformer.interfaces.action_head import ActionHead
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.sequence_model import Rollout
from dreamformer.nn.noise import Noise


@dataclass(frozen=True)
class Demonstrated:
    """The expert's windows of H states. The last state has no action."""

    features: Tensor  # (B, H - 1, width): the actor's, as the head takes them
    chunks: Tensor  # (B, H - 1, K, A): the actions that follow each state
    mask: Tensor  # (B, H - 1, K): false for padding


@dataclass(frozen=True)
class Returns:
    """Each is (B, H - 1): one for each imagined action."""

    rewards: Tensor
    returns: Tensor  # V^lambda
    values: Tensor  # the critic's


class Experience(ABC):
    """What one update offers. Each thing is computed once, when it is first asked for."""

    head: ActionHead
    noise: Noise

    @property
    @abstractmethod
    def demonstrated(self) -> Demonstrated: ...

    @property
    def rollout(self) -> Rollout:
        """The policy's own, from the first state of each window. It needs `rollouts`."""
        raise NotImplementedError

    @property
    def imagined_features(self) -> Tensor:
        """(B, H - 1, width) in that rollout's states, with no gradient into the states."""
        raise NotImplementedError

    @property
    def usual_actions(self) -> Tensor:
        """(B, 2, A): the mean and the deviation of all the play's actions. It needs `rollouts`."""
        raise NotImplementedError

    @property
    def returns(self) -> Returns:
        """Of that rollout. It needs `returns`."""
        raise NotImplementedError


class Objective(ABC):
    """One term of an agent's loss, before its weight. Built as `target(config)`."""

    @abstractmethod
    def __call__(self, experience: Experience) -> Losses: ...
