from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.policy import Policy
from dreamformer.interfaces.sequence_model import Act, SequenceModel
from dreamformer.interfaces.tokenizer import Tokenizer
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.nn.noise import Noise, Shard
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Subset
from dreamformer_schemas.recipe import Recipe

Batch = dict[str, Tensor]
Sampler = Callable[[np.random.Generator, Shard], Batch]
"""Draws a whole batch from the generator, and reads the shard's rows of it.

It runs on a reader thread, and should compute in NumPy: a torch operator would start a second
team of threads there, which slows the update's own.
"""
MAIN = "main"  # the phase of an algorithm that names none


@dataclass(frozen=True)
class Step:
    number: int  # the updates done before this one
    noise: Noise
    shard: Shard
    peers: Batch  # what `share` returned for each shard, stacked; empty if there is one shard
    done: float = 0  # the share of the stage, or of its present phase, that lies behind
    phase: str = MAIN  # the name of that phase

    def whole(self, name: str, own: Tensor) -> Tensor:
        """The whole batch's rows of what `share` calls `name`, given this shard's."""
        if not self.peers:
            return own
        if own.requires_grad:  # gradients are averaged over the shards; these must add up
            own = own.detach() + self.shard.count * (own - own.detach())
        parts = list(self.peers[name])
        parts[self.shard.index] = own
        return torch.cat(parts)


@dataclass(frozen=True)
class Phase:
    """A part of a stage, with its own batches, count of updates, warm-up and cooldown."""

    start: float  # a share of the stage; it lasts until the next one's
    sampler: Callable[[DataSource, Subset], Sampler]
    tokenizer: Tokenizer | None = None
    """One that has finished learning, if the phase's data is to have its `CODE` for each frame."""
    name: str = ""  # `Step.phase`; a run counts the phase's updates under it


class Algorithm(nn.Module, ABC):
    """One training stage. A world-model stage is built as `target(config, recipe, data_spec)`.

    Every trained parameter is a parameter of this module, and is reached only through `forward`:
    otherwise the processes of a distributed run drift apart.
    """

    model: nn.Module
    """What the stage leaves as `model.safetensors`."""

    @abstractmethod
    def sampler(self, data: DataSource, subset: Subset) -> Sampler:
        """Raises `NoWindows` if the subset has nothing to train on."""

    @abstractmethod
    def forward(self, batch: Batch, step: Step) -> Losses:
        """Losses as means over the rows of one shard."""

    @abstractmethod
    def optimizers(self) -> dict[str, torch.optim.Optimizer]: ...

    def phases(self) -> Sequence[Phase]:
        """In order, from a start of 0. By default `sampler`'s phase, then `later_phases`."""
        later = (
            replace(phase, name=phase.name or f"phase {number}")
            for number, phase in enumerate(self.later_phases(), 2)
        )
        return [Phase(0, self.sampler, name=MAIN), *later]

    def later_phases(self) -> Sequence[Phase]:
        """For an algorithm that only adds phases after `sampler`'s."""
        return ()

    def share(self, batch: Batch, step: Step) -> Batch:
        """What the other shards need of this one, for a loss that spans the whole batch."""
        return {}

    def kind_of_update(self, step: Step) -> Hashable | None:
        """All of the step's number, share and phase that `forward` depends on, for `cuda_graph`.

        Updates of one kind, on batches of one shape, must run just the same operators.
        """
        return None

    def after_update(self, updates: int) -> None:
        """Called with the number of updates done, after each."""


@dataclass(frozen=True)
class AgentSetup:
    recipe: Recipe
    spec: DataSpec
    world_model: WorldModel[SequenceModel]  # frozen
    language: LanguageEncoder


@dataclass(frozen=True)
class ModelFreeSetup:
    recipe: Recipe
    spec: DataSpec
    language: LanguageEncoder


class AgentAlgorithm(Algorithm):
    """The stage that trains a policy. Built as `target(config, agent_setup)`.

    Its data has one more field, `CODE`: each frame as the world model's tokenizer encodes it.
    One whose config `uses` no `wm` gets a `ModelFreeSetup`, and the data as it is.
    """

    setup: AgentSetup | ModelFreeSetup

    @abstractmethod
    def policy(self) -> Policy[Any]: ...

    def actor(self, sentences: Sequence[str], noise: Noise) -> Act:
        """Follows one sentence in each row of an imagined rollout, for `dream --text`."""
        raise UserError(f"The {self.setup.recipe.agent.name} agent cannot act in a dream.")

    def diagnose(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        """Figures that show what has been learnt; by default, the losses."""
        return self.forward(batch, step).terms
