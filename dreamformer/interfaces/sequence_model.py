from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise
from dreamformer_schemas.base import UserError


@dataclass(frozen=True)
class States:
    """Model states s = {h, z}."""

    h: Tensor  # (B, T, h)
    z: Tensor  # (B, T, N, width)
    memory: Any = None  # what `start` needs to go on from any of these states

    @staticmethod
    def joined(states: Sequence["States"], memory: Any = None) -> "States":
        h, z = [each.h for each in states], [each.z for each in states]
        return States(torch.cat(h, dim=1), torch.cat(z, dim=1), memory)

    def between(self, start: int, stop: int | None = None) -> "States":
        return States(self.h[:, start:stop], self.z[:, start:stop])

    def repeated(self, copies: int) -> "States":
        return States(self.h.repeat_interleave(copies, 0), self.z.repeat_interleave(copies, 0))

    def features(self) -> Tensor:
        """(B, T, h + N * width)"""
        return torch.cat([self.h, self.z.flatten(2)], dim=-1)


class Choice(NamedTuple):
    action: Tensor  # (B, 1, A)
    log_prob: Tensor | None = None  # (B, 1)


Act = Callable[[States, int], Choice]  # from one state (B, 1, ..) and the number of its step


@dataclass(frozen=True)
class Rollout:
    states: States  # the real one that it starts from, then one for each action
    actions: Tensor  # (B, steps, A)
    log_probs: Tensor | None  # (B, steps), if the choices had them


@dataclass(frozen=True)
class Conditions:
    """What a model that fills in whole clips is told of the future."""

    actions: bool = True
    text: Tensor | None = None  # (B, m, text width)
    outside: Tensor | None = None  # (N,): the tokens that every frame gives it
    negative: Tensor | None = field(default=None, kw_only=True)  # like `text`, to steer away from


class Dynamics(nn.Module, ABC):
    """What every world model can do: go on from real frames, one action at a time."""

    @abstractmethod
    def observe(self, latent: Latent, actions: Tensor) -> States:
        """The T states of real frames, given the (B, T - 1, A) actions between them."""

    def start(self, observed: States, at: int, steps: int, copies: int) -> Any:
        """The carry for up to `steps` steps from state `at`. Later frames play no part.

        Each row is repeated, for as many futures. A model whose state says all needs no carry.
        """
        return None

    @abstractmethod
    def step(self, state: States, action: Tensor, carry: Any, noise: Noise) -> tuple[States, Any]:
        """One state (B, 1, ..) and its action (B, 1, A) -> the next. The carry is used up."""

    def decodable(self, states: States) -> Tensor:
        """What the tokenizer decodes of these states, (B, T, N, width); or else their ids."""
        return states.z

    def whole_clip(
        self, seen: Latent, context: int, actions: Tensor, told: Conditions, noise: Noise
    ) -> Tensor | None:
        """What is `decodable` of a frame for each action, if it can make them all at once."""
        return None


class SequenceModel(Dynamics):
    """Dynamics with states. Built as `target(config, latent_spec, action_size, frames)`."""

    @abstractmethod
    def losses(self, latent: Latent, actions: Tensor, step: int) -> Losses: ...

    def rollout_loss(self, imagined: States, truth: Latent) -> Tensor:
        """Of its own T imagined states against those T real frames, for `wm.rollout_steps`.

        The first state is the real one that the rollout began from, and has no error.
        """
        raise UserError("This sequence model cannot learn from rollouts. Set wm.rollout_steps=0.")

    def learn(self, latent: Latent, actions: Tensor, step: int) -> tuple[Latent, Losses]:
        """Its losses, and the latent with what is `decodable` as its z."""
        return latent, self.losses(latent, actions, step)
