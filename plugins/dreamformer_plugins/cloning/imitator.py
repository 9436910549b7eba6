"""The baselines' networks: DreamFormer's goal and plan modules, and a recurrent actor."""

import torch
from torch import Tensor

from dreamformer import registry
from dreamformer.interfaces.tokenizer import Views
from dreamformer_plugins.actor.actor import Actor
from dreamformer_plugins.cloning import hand_frame
from dreamformer_plugins.cloning.config import CloningConfig
from dreamformer_plugins.cloning.perception import Perception
from dreamformer_plugins.cloning.plans import PLAN_MODELS
from dreamformer_plugins.cloning.rnn import RNN
from dreamformer_schemas.data import DataSpec


class Imitator(Actor):
    """Its states are the codes of its own perception."""

    state_code: Perception

    def __init__(self, config: CloningConfig, language: int, spec: DataSpec) -> None:
        perception = Perception(config, spec)
        super().__init__(config, perception, language, PLAN_MODELS[config.plans], spec)
        self.config = config
        seen = perception.share if config.local_policy else config.state_code
        width, depth = config.actor.width, config.actor.depth
        self.actor = RNN(seen + self.condition_size, width, depth, "relu", batch_first=True)
        self.head = registry.build(config.head, width, spec)

    def codes(self, states: Tensor) -> Tensor:
        return states

    def project(self, condition: Tensor) -> Tensor:
        return condition.unsqueeze(1)

    def features(
        self, states: Tensor, projected: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if self.config.local_policy:
            states = self.state_code.part(states, self.config.hand_camera)
        told = projected.expand(-1, states.shape[1], -1)
        hidden, following = self.actor(torch.cat([states, told], dim=-1), memory)
        return hidden, following

    def to_head(self, chunks: Tensor, views: Views) -> Tensor:
        if not self.config.local_policy:
            return chunks
        return hand_frame.to_hand(chunks, self._angles(views, chunks))

    def from_head(self, chunks: Tensor, views: Views) -> Tensor:
        if not self.config.local_policy:
            return chunks
        return hand_frame.to_world(chunks, self._angles(views, chunks))

    def _angles(self, views: Views, chunks: Tensor) -> Tensor:
        """A whole chunk is in the frame that the hand has at its start."""
        field, first = self.config.orientation
        angles = views[field][:, : chunks.shape[1], None, first : first + 3]
        return angles.expand(-1, -1, chunks.shape[2], -1)
