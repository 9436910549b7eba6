from abc import ABC, abstractmethod

from torch import Tensor

from dreamformer.interfaces.sequence_model import States


class Reward(ABC):
    """How well a rollout follows the expert. Built as `target(config)`."""

    @abstractmethod
    def __call__(self, imagined: States, expert: States) -> Tensor:
        """H states of each -> (B, H), in fp32."""
