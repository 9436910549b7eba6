from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from dreamformer.interfaces.algorithm import Batch, Sampler
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.sequence_model import States
from dreamformer.nn.noise import Noise
from dreamformer_schemas.data import Subset


class Reward(ABC):
    """How well a rollout follows the expert. Built as `target(config)`."""

    @abstractmethod
    def __call__(self, imagined: States, expert: States) -> Tensor:
        """H states of each -> (B, H), in fp32."""


class Judgement(NamedTuple):
    """Each is (B, T), between 0 and 1."""

    done: Tensor  # the probability that the sentence has been carried out
    nearness: Tensor


class GoalReward(nn.Module, ABC):
    """A reward for following a sentence, whose weights are fitted to the data.

    Built as `target(config, width, language_width)`, where `width` is that of a flattened latent.
    """

    @abstractmethod
    def sampler(self, data: DataSource, subset: Subset, language: LanguageEncoder) -> Sampler:
        """The data has each frame's `CODE`. A batch has some as `CODE` (B, T, N, width)."""

    @abstractmethod
    def losses(self, z: Tensor, batch: Batch, noise: Noise) -> Losses:
        """`z` (B, T, width) has the latents of the batch's codes."""

    @abstractmethod
    def judge(self, origin: Tensor, z: Tensor, sentence: Tensor) -> Judgement:
        """Of latents (B, T, width), if the sentence was given at `origin` (B, 1, width)."""

    def forward(self, origin: Tensor, z: Tensor, sentence: Tensor) -> Tensor:
        """The reward (B, T)."""
        return self.judge(origin, z, sentence).nearness
