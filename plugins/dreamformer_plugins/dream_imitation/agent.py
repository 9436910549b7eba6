"""The agent's networks (Fig. 2): goal and plan modules, the actor and the critic."""

import torch
from torch import Tensor

from dreamformer.interfaces.sequence_model import States
from dreamformer.nn.mlp import ConditionedMLP, ModulatedMLP, normed_mlp
from dreamformer.nn.noise import Noise
from dreamformer_plugins.dream_imitation.config import ActorCriticConfig
from dreamformer_plugins.dream_imitation.goals import Goals
from dreamformer_plugins.dream_imitation.plans import Plans
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import StateSpec


class Critic(ConditionedMLP):
    def __init__(self, state: int, condition: int, width: int, depth: int) -> None:
        super().__init__(state, condition, width, depth, 1)

    def value(self, states: Tensor, condition: Tensor) -> Tensor:
        """(B, T, state) and (B, condition) -> (B, T)"""
        values: Tensor = self(states, self.project(condition))
        return values.squeeze(-1)


class Agent(Goals):
    """Actor and critic see the plan as well as the goal, as in Fig. 2; Eq. 7 leaves it out."""

    binary: Tensor

    def __init__(
        self, config: ActorCriticConfig, shape: StateSpec, language: int, spec: DataSpec
    ) -> None:
        sees_h = config.sees == "both"
        state = shape.h * sees_h + shape.z - shape.scenery
        state_code = normed_mlp(state, config.state_features, config.state_code)
        super().__init__(config, state_code, language, Plans)
        self.log_std, self.sees_h, self.width = config.log_std, sees_h, state
        self.needs_history, condition = sees_h or shape.filtered, self.condition_size
        actor, critic = config.actor, config.critic
        network = ModulatedMLP if config.modulated else ConditionedMLP
        self.actor = network(state, condition, actor.width, actor.depth, 2 * spec.action_size)
        self.critic = Critic(state, condition, critic.width, critic.depth)
        binary = [index in spec.binary_actions for index in range(spec.action_size)]
        self.register_buffer("binary", torch.tensor(binary), persistent=False)

    def see(self, states: States) -> Tensor:
        """(B, T, state)"""
        return (states.features() if self.sees_h else states.z.flatten(2))[..., : self.width]

    def gaussian(self, states: Tensor, projected: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation (B, T, A) of an action before its tanh."""
        mean, spread = self.actor(states, projected).chunk(2, dim=-1)
        low, high = self.log_std
        return mean, (low + (high - low) * (spread.tanh() + 1) / 2).exp()

    def act(self, states: Tensor, projected: Tensor, noise: Noise | None) -> Tensor:
        """A reparameterised sample (B, T, A); with no noise, the tanh of the mean."""
        mean, deviation = self.gaussian(states, projected)
        return (mean + deviation * noise.normal(mean.shape) if noise else mean).tanh()

    def round_binary(self, actions: Tensor, noise: Noise | None = None) -> Tensor:
        """Binary dimensions as exactly -1 or +1, with a straight-through gradient.

        With noise they are drawn, and keep their mean.
        """
        threshold = 2 * noise.uniform(actions.shape) - 1 if noise else 0
        signs = torch.where(actions > threshold, 1.0, -1.0) + (actions - actions.detach())
        return torch.where(self.binary, signs, actions)
