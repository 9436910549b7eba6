"""What the policy needs of an agent's networks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from dreamformer.interfaces.action_head import ActionHead
from dreamformer.interfaces.tokenizer import Views
from dreamformer.nn.noise import Noise
from dreamformer_plugins.actor.config import ActorConfig
from dreamformer_plugins.actor.goals import Goals
from dreamformer_plugins.actor.heads import switch_mask
from dreamformer_plugins.actor.plans import PlanModel
from dreamformer_schemas.data import DataSpec


class Actor(Goals, ABC):
    """States (B, T, state) and a condition -> features -> the head's actions."""

    head: ActionHead
    switches: Tensor

    def __init__(
        self,
        config: ActorConfig,
        state_code: nn.Module,
        language: int,
        plan_model: Callable[[Any], PlanModel],
        spec: DataSpec,
    ) -> None:
        super().__init__(config, state_code, language, plan_model)
        self.chunk = config.head.chunk
        self.register_buffer("switches", switch_mask(spec), persistent=False)
        self.register_load_state_dict_pre_hook(_migrate_head)  # type: ignore[no-untyped-call]

    @abstractmethod
    def codes(self, states: Tensor) -> Tensor:
        """(B, T, code), for the goal and plan modules."""

    @abstractmethod
    def project(self, condition: Tensor) -> Tensor:
        """A goal and a plan (B, condition) -> (B, 1, ..), as `features` takes them."""

    @abstractmethod
    def features(
        self, states: Tensor, projected: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """(B, T, width); and of a recurrent actor, its memory (layers, B, width)."""

    def from_head(self, chunks: Tensor, views: Views) -> Tensor:
        """The head's actions (B, T, K, A) in the frame in which the robot takes them."""
        return chunks

    def round_switches(self, actions: Tensor, noise: Noise | None = None) -> Tensor:
        """Switches as exactly -1 or +1, with a straight-through gradient.

        With noise they are drawn, and keep their mean.
        """
        threshold = 2 * noise.uniform(actions.shape) - 1 if noise else 0
        signs = torch.where(actions > threshold, 1.0, -1.0) + (actions - actions.detach())
        return torch.where(self.switches, signs, actions)


def _migrate_head(actor: nn.Module, weights: dict[str, Tensor], prefix: str, *rest: Any) -> None:
    """Runs of format version 1 hold the head as a bare layer, in the actor or beside it."""
    for name in ("weight", "bias"):
        for old in (f"{prefix}actor.head.{name}", f"{prefix}head.{name}"):
            if old in weights and isinstance(getattr(actor.head, "readout", None), nn.Linear):
                weights[f"{prefix}head.readout.{name}"] = weights.pop(old)
