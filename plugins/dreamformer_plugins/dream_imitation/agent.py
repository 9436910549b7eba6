"""The agent's networks (Fig. 2): goal and plan modules, the actor and the critic."""

import torch
from torch import Tensor, nn

from dreamformer.interfaces.sequence_model import States
from dreamformer.nn.mlp import ConditionedMLP, ModulatedMLP, relu_mlp
from dreamformer.nn.noise import Noise
from dreamformer_plugins.dream_imitation.config import ActorCriticConfig
from dreamformer_plugins.dream_imitation.plans import Alignment, Plans
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import StateSpec


def _encoder(*widths: int) -> nn.Sequential:
    return nn.Sequential(relu_mlp(*widths), nn.LayerNorm(widths[-1]))


class Critic(ConditionedMLP):
    def __init__(self, state: int, condition: int, width: int, depth: int) -> None:
        super().__init__(state, condition, width, depth, 1)

    def value(self, states: Tensor, condition: Tensor) -> Tensor:
        """(B, T, state) and (B, condition) -> (B, T)"""
        values: Tensor = self(states, self.project(condition))
        return values.squeeze(-1)


class Agent(nn.Module):
    """Actor and critic see the plan as well as the goal, as in Fig. 2; Eq. 7 leaves it out."""

    binary: Tensor

    def __init__(
        self, config: ActorCriticConfig, shape: StateSpec, language: int, spec: DataSpec
    ) -> None:
        super().__init__()
        self.log_std, self.sees_h = config.log_std, config.sees == "both"
        state = shape.h * self.sees_h + shape.z
        hidden = [config.goal_encoder.width] * config.goal_encoder.depth
        self.state_code = _encoder(state, config.state_features, config.state_code)
        self.visual_goal = _encoder(config.state_code, *hidden, config.goal_size)
        self.language_goal = _encoder(language, *hidden, config.goal_size)
        self.plans = Plans(config)
        self.alignment = Alignment(config)
        condition = config.goal_size + config.plan.categories * config.plan.classes
        actor, critic = config.actor, config.critic
        network = ModulatedMLP if config.modulated else ConditionedMLP
        self.actor = network(state, condition, actor.width, actor.depth, 2 * spec.action_size)
        self.critic = Critic(state, condition, critic.width, critic.depth)
        binary = [index in spec.binary_actions for index in range(spec.action_size)]
        self.register_buffer("binary", torch.tensor(binary), persistent=False)

    def see(self, states: States) -> Tensor:
        """(B, T, state)"""
        return states.features() if self.sees_h else states.z.flatten(2)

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
