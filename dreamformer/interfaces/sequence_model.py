from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise


@dataclass(frozen=True)
class States:
    """Model states s = {h, z}."""

    h: Tensor  # (B, T, h)
    z: Tensor  # (B, T, N, width)
    memory: Any = None  # what `imagine` needs to go on from any of these states

    @staticmethod
    def joined(states: Sequence["States"], memory: Any = None) -> "States":
        h, z = [each.h for each in states], [each.z for each in states]
        return States(torch.cat(h, dim=1), torch.cat(z, dim=1), memory)

    def between(self, start: int, stop: int | None = None) -> "States":
        return States(self.h[:, start:stop], self.z[:, start:stop])

    def features(self) -> Tensor:
        """(B, T, h + N * width)"""
        return torch.cat([self.h, self.z.flatten(2)], dim=-1)


Act = Callable[[States, int], Tensor]  # one state (B, 1, ..) and its step -> action (B, 1, A)


class SequenceModel(nn.Module, ABC):
    """The dynamics. Built as `target(config, latent_spec, action_size, frames)`."""

    @abstractmethod
    def observe(self, latent: Latent, actions: Tensor) -> States:
        """The T states of real frames, given the (B, T - 1, A) actions between them."""

    @abstractmethod
    def imagine(self, observed: States, start: int, act: Act, steps: int, noise: Noise) -> States:
        """The observed state at `start`, then `steps` imagined ones. Later frames play no part."""

    @abstractmethod
    def losses(self, latent: Latent, actions: Tensor, step: int) -> Losses: ...

    def decodable(self, states: States) -> Tensor:
        """What the tokenizer decodes of these states, (B, T, N, width)."""
        return states.z

    def learn(self, latent: Latent, actions: Tensor, step: int) -> tuple[Latent, Losses]:
        """Its losses, and the latent with what is `decodable` as its z."""
        return latent, self.losses(latent, actions, step)
