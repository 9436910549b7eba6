"""The agent's networks (Fig. 2): goal and plan modules, the actor and the critic."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from dreamformer import registry
from dreamformer.interfaces.algorithm import AgentSetup
from dreamformer.interfaces.reward import GoalReward
from dreamformer.interfaces.sequence_model import States
from dreamformer.nn.mlp import ConditionedMLP, ModulatedMLP, Readout, normed_mlp
from dreamformer.nn.noise import Noise
from dreamformer_plugins.actor.actor import Actor
from dreamformer_plugins.actor.plans import NoPlans, Plans
from dreamformer_plugins.dream_imitation.attention import PointAttention
from dreamformer_plugins.dream_imitation.config import ActorCriticConfig

ACTION_SPREAD = 2  # brings an action to a standard deviation of about 1


class Critic(ConditionedMLP):
    def __init__(self, state: int, condition: int, width: int, depth: int) -> None:
        super().__init__(state, condition, width, depth)
        self.head = Readout(width, 1)

    def value(self, states: Tensor, condition: Tensor) -> Tensor:
        """(B, T, state) and (B, condition) -> (B, T)"""
        values: Tensor = self.head(self(states, self.project(condition)))
        return values.squeeze(-1)


class Agent(Actor):
    """Actor and critic see the plan as well as the goal, as in Fig. 2; Eq. 7 leaves it out."""

    jitter: Tensor

    def __init__(self, config: ActorCriticConfig, setup: AgentSetup) -> None:
        recipe, spec, sees_h = setup.recipe, setup.spec, config.sees == "both"
        shape, past_actions = recipe.state(spec), min(config.past_actions, config.context)
        past = past_actions * spec.action_size
        width = shape.h * sees_h + shape.z - shape.scenery
        state = width + past
        state_code = normed_mlp(state, config.state_features, config.state_code)
        plans = Plans if config.plans == "categorical" else NoPlans
        super().__init__(config, state_code, recipe.language.width, plans, spec)
        self.sees_h, self.width, self.past_actions = sees_h, width, past_actions
        self.needs_history, condition = sees_h or shape.filtered, self.condition_size
        self.actor = _actor(config, setup, state, condition)
        self.head = registry.build(config.head, config.actor.width, spec)
        self.critic = Critic(state, condition, config.critic.width, config.critic.depth)
        self.judge: GoalReward | None = None
        jitter = [config.state_noise] * width + [config.past_action_noise] * past
        self.register_buffer("jitter", torch.tensor(jitter).float(), persistent=False)
        self.jitters = any(jitter)

    def see(self, states: States, actions: Tensor) -> Tensor:
        """(B, T, state). `actions` (B, any, A) lead to the last state; earlier ones count as 0."""
        seen = (states.features() if self.sees_h else states.z.flatten(2))[..., : self.width]
        if not (count := self.past_actions):
            return seen
        needed = seen.shape[1] - 1 + count
        recent = pad(actions.detach(), (0, 0, needed, 0))[:, -needed:]
        return torch.cat([seen, ACTION_SPREAD * recent.unfold(1, count, 1).flatten(2)], dim=-1)

    def jittered(self, states: Tensor, noise: Noise) -> Tensor:
        if not (self.training and self.jitters):
            return states
        return states + self.jitter * noise.normal(states.shape)

    def codes(self, states: Tensor) -> Tensor:
        codes: Tensor = self.state_code(states)
        return codes

    def project(self, condition: Tensor) -> Tensor:
        return self.actor.project(condition)

    def features(
        self, states: Tensor, projected: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, None]:
        return self.actor(states, projected), None


def _actor(
    config: ActorCriticConfig, setup: AgentSetup, state: int, condition: int
) -> ConditionedMLP | ModulatedMLP | PointAttention:
    def network(inputs: int) -> ConditionedMLP | ModulatedMLP:
        kind = ModulatedMLP if config.modulated else ConditionedMLP
        return kind(inputs, condition, config.actor.width, config.actor.depth)

    heads = config.attention_heads * (config.sees == "z")
    if not (heads and (points := setup.recipe.tokenizer.latent(setup.spec).points)):
        return network(state)
    locate = setup.world_model.tokenizer.points
    return PointAttention(network, locate, points, heads, state, condition)
