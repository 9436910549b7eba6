from abc import ABC, abstractmethod

from torch import Tensor, nn

from dreamformer.nn.noise import Noise


class ActionHead(nn.Module, ABC):
    """Features (B, T, width) -> a chunk of K actions for each, (B, T, K, A).

    Built as `target(config, width, data_spec)`. Actions are scaled to about [-1, 1]. The policy
    clamps them to that range, and rounds the switches to its ends.
    """

    @abstractmethod
    def loss(self, features: Tensor, actions: Tensor, mask: Tensor, noise: Noise) -> Tensor:
        """Of cloning these chunks, where `mask` (B, T, K) is true. A scalar: see `masked_mean`."""

    @abstractmethod
    def sample(self, features: Tensor, noise: Noise, greedy: bool = False) -> Tensor:
        """If `greedy`, its likeliest chunk, as far as it has one."""

    def log_prob(self, features: Tensor, actions: Tensor) -> Tensor:
        """(B, T, K). Needed only if its config offers `log_probabilities`."""
        raise NotImplementedError
