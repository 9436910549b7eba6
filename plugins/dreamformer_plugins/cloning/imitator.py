"""The baselines' networks: DreamFormer's goal and plan modules, and a recurrent actor."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from dreamformer.interfaces.tokenizer import Views
from dreamformer.nn.noise import Noise
from dreamformer_plugins.cloning.config import CloningConfig
from dreamformer_plugins.cloning.hand_frame import to_hand, to_world
from dreamformer_plugins.cloning.mixture import Mixture
from dreamformer_plugins.cloning.perception import Perception
from dreamformer_plugins.cloning.planners import PLANNERS
from dreamformer_plugins.cloning.rnn import RNN
from dreamformer_plugins.dream_imitation.goals import Goals
from dreamformer_schemas.data import DataSpec


class Choice(NamedTuple):
    """A distribution over actions (B, T, A)."""

    motions: Mixture
    switches: Tensor  # (B, T, binary actions): the logit of +1


class Imitator(Goals):
    state_code: Perception

    def __init__(self, config: CloningConfig, language: int, spec: DataSpec) -> None:
        super().__init__(config, Perception(config, spec), language, PLANNERS[config.plans])
        self.config, self.binary = config, list(spec.binary_actions)
        self.continuous = [i for i in range(spec.action_size) if i not in self.binary]
        seen = self.state_code.share if config.local_policy else config.state_code
        width, depth = config.actor.width, config.actor.depth
        self.actor = RNN(seen + self.condition_size, width, depth, "relu", batch_first=True)
        self.outputs = [len(self.continuous) * 3 * config.components, len(self.binary)]
        self.head = nn.Linear(width, sum(self.outputs))

    def choose(
        self, codes: Tensor, condition: Tensor, memory: Tensor | None = None
    ) -> tuple[Choice, Tensor]:
        """Codes (B, T, code) -> what to do after each, and the memory (layers, B, width)."""
        if self.config.local_policy:
            codes = self.state_code.part(codes, self.config.hand_camera)
        told = condition.unsqueeze(1).expand(-1, codes.shape[1], -1)
        hidden, following = self.actor(torch.cat([codes, told], dim=-1), memory)
        motions, switches = self.head(hidden).float().split(self.outputs, dim=-1)
        mixture = Mixture.of(motions.unflatten(-1, (-1, 3, self.config.components)))
        return Choice(mixture, switches), following

    def surprise(self, choice: Choice, actions: Tensor, views: Views) -> Tensor:
        """The negative log-likelihood (B, T) of the actions that follow the first T views."""
        if self.config.local_policy:
            actions = to_hand(actions, self._angles(views, actions))
        moved = choice.motions.log_probability(actions[..., self.continuous], self.config.bins)
        return softplus(-choice.switches * actions[..., self.binary]).sum(-1) - moved.sum(-1)

    def act(self, choice: Choice, views: Views, noise: Noise) -> Tensor:
        motions, switches = choice
        actions = switches.new_empty(*switches.shape[:2], len(self.continuous + self.binary))
        sampled = self.config.inference.sample_actions
        actions[..., self.continuous] = motions.sample(noise) if sampled else motions.likeliest()
        on = noise.uniform(switches.shape) < switches.sigmoid()
        actions[..., self.binary] = torch.where(on, 1.0, -1.0)
        if self.config.local_policy:
            actions = to_world(actions, self._angles(views, actions))
        return actions.clamp(-1, 1)

    def _angles(self, views: Views, actions: Tensor) -> Tensor:
        field, first = self.config.orientation
        return views[field][:, : actions.shape[1], first : first + 3]
