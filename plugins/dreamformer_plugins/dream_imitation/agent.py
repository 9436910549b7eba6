"""The agent's networks (Fig. 2): goal and plan modules, the actor and the critic."""

from torch import Tensor

from dreamformer import registry
from dreamformer.interfaces.reward import GoalReward
from dreamformer.interfaces.sequence_model import States
from dreamformer.nn.mlp import ConditionedMLP, ModulatedMLP, Readout, normed_mlp
from dreamformer_plugins.actor.actor import Actor
from dreamformer_plugins.actor.plans import Plans
from dreamformer_plugins.dream_imitation.config import ActorCriticConfig
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import StateSpec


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

    def __init__(
        self, config: ActorCriticConfig, shape: StateSpec, language: int, spec: DataSpec
    ) -> None:
        sees_h = config.sees == "both"
        state = shape.h * sees_h + shape.z - shape.scenery
        state_code = normed_mlp(state, config.state_features, config.state_code)
        super().__init__(config, state_code, language, Plans, spec)
        self.sees_h, self.width = sees_h, state
        self.needs_history, condition = sees_h or shape.filtered, self.condition_size
        actor, critic = config.actor, config.critic
        network = ModulatedMLP if config.modulated else ConditionedMLP
        self.actor = network(state, condition, actor.width, actor.depth)
        self.head = registry.build(config.head, actor.width, spec)
        self.critic = Critic(state, condition, critic.width, critic.depth)
        self.judge: GoalReward | None = None

    def see(self, states: States) -> Tensor:
        """(B, T, state)"""
        return (states.features() if self.sees_h else states.z.flatten(2))[..., : self.width]

    def codes(self, states: Tensor) -> Tensor:
        codes: Tensor = self.state_code(states)
        return codes

    def project(self, condition: Tensor) -> Tensor:
        return self.actor.project(condition)

    def features(
        self, states: Tensor, projected: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, None]:
        return self.actor(states, projected), None
