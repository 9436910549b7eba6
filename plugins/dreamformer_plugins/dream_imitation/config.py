from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from dreamformer.registry import nested
from dreamformer_plugins.actor.config import (
    ActorConfig,
    CloningObjectiveConfig,
    GaussianConfig,
    Head,
    InferenceSettings,
    Layers,
)
from dreamformer_schemas.agent_parts import ObjectiveConfig, PlannerConfig
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import (
    Probability,
    RewardConfig,
    StateSpec,
    Width,
)


class StateRewardConfig(RewardConfig):
    compares: Literal["both", "h", "z"] = "both"
    """The part of the state s = {h, z} that is compared."""


class DreamImitationRewardConfig(StateRewardConfig):
    """Eq. 1: the dot product of two states, over the larger of their squared norms."""


class CosineRewardConfig(StateRewardConfig):
    """The cosine between two states."""


class L2RewardConfig(StateRewardConfig):
    """Minus the distance between two states, as a root mean square."""


class ReturnConfig(ObjectiveConfig):
    """Eq. 9: the imagined return, whose gradient passes back through the dynamics."""

    needs = frozenset({"rollouts", "returns", "sample_gradients", "dynamics_gradients"})


class ScoreFunctionConfig(ObjectiveConfig):
    """REINFORCE on the imagined return, with the critic's value as its baseline."""

    needs = frozenset({"rollouts", "returns", "log_probabilities"})


class ImaginedCloningConfig(ObjectiveConfig):
    """Table III's "w/o Dream Imitation": the squared error of actions in imagined states."""

    needs = frozenset({"rollouts", "sample_gradients"})


class ActionPriorConfig(ObjectiveConfig):
    """Not in the paper: the squared distance of each imagined action from the play's mean action,
    in standard deviations. It holds still a motion that the world model, and so the reward, is
    blind to."""

    needs = frozenset({"rollouts", "sample_gradients", "dynamics_gradients"})


class DreamInference(InferenceSettings):
    draw_binary_actions: bool = False
    """Not in the paper: a gripper's action a is +1 with probability (1 + a) / 2. When it is only
    rounded, a policy that is never quite sure of the moment waits for ever."""
    keep_history: bool = False
    """Keep the context from one instruction to the next. CALVIN's protocol does not."""
    planner: Annotated[SerializeAsAny[PlannerConfig], nested("planner")] | None = None
    """Not in the paper: a table with the `name` and the settings of a planner; `{}` for none."""

    @field_validator("planner", mode="before")
    @classmethod
    def _empty_is_none(cls, given: object) -> object:
        return None if given == {} else given


class ActorCriticConfig(ActorConfig):
    """A latent-plan actor and a lambda-return critic, trained through the frozen dynamics."""

    context: NonNegativeInt = 16
    """C: the real steps before a rollout, and before each action at inference."""
    short_context_share: Probability = 0.5
    """The share of batches with a shorter context, as the agent has after each reset."""

    sees: Literal["both", "z"] = "both"
    """The part of s = {h, z} that the agent is given. From h it can copy its last action."""
    past_actions: int = Field(0, ge=0, le=64)
    """Not in the paper: how many of its own last actions the agent sees, up to `context`."""
    state_noise: NonNegativeFloat = 0
    """Not in the paper: noise on the state that the actor learns from."""
    past_action_noise: NonNegativeFloat = 0
    """Likewise on its past actions, so that it does not merely repeat them."""
    attention_heads: int = Field(0, ge=0, le=64)
    """Not in the paper: if it sees only z, and z is made of points, the actor attends to the
    points of each view with so many heads. At 0 it reads them all."""
    plans: Literal["categorical", "none"] = "categorical"
    """With `none`, the actor is given the goal alone."""
    state_features: Width = 1024
    actor: Layers = Layers(width=256, depth=8)
    modulated: bool = False
    """Not in the paper: goal and plan scale and shift each of the actor's layers (FiLM)."""
    critic: Layers = Layers(width=1024, depth=8)
    head: Head = GaussianConfig(name="gaussian")
    sign_binary_actions: bool = False
    """In imagination, round a gripper's action to -1 or +1, with a straight-through gradient."""

    dreamt_expert: bool = False
    """Not in the paper: the reward compares with what the model imagines under the expert's
    actions, not with the observed states, so that the model's own error cancels."""
    imagined_execute: PositiveInt | None = None
    """How many actions of each chunk are carried out in those rollouts; by default, all."""
    detach_states: bool = False
    """In a rollout, no gradient passes from an action to the state before it."""
    mask_padding: bool = False
    """A window's padding earns no reward. Otherwise the actor is rewarded for standing still from
    a moment that only its plan can tell."""
    discount: Probability = 0.995
    td_lambda: Probability = 0.95
    return_weight: NonNegativeFloat = 1
    """Of the objective `return`. The next two are those of `cloning` and `imagined-cloning`."""
    cloning_weight: NonNegativeFloat = 0
    """Not in the paper: a cloning loss on the expert's own states."""
    imagined_cloning_weight: NonNegativeFloat = 0
    """Table III's "w/o Dream Imitation": the squared error of actions in imagined states."""
    warm_start: float = Field(0, ge=0, lt=1)
    """Not in the paper: the first share of the stage, in which only cloning trains the actor."""
    reward_first: float = Field(0.2, gt=0, lt=1)
    """The first share of the stage, in which a learnt reward is fitted."""
    actor_learning_rate: PositiveFloat = 2e-4
    actor_weight_decay: NonNegativeFloat = 0
    critic_learning_rate: PositiveFloat = 3e-4
    target_interval: PositiveInt = 100
    target_rate: float = Field(1, gt=0, le=1)
    """How far the target critic moves toward the critic, once in each interval."""

    inference: DreamInference = DreamInference()

    def terms(self) -> list[ObjectiveConfig]:
        own = [
            ReturnConfig(name="return", weight=self.return_weight),
            CloningObjectiveConfig(name="cloning", weight=self.cloning_weight),
            ImaginedCloningConfig(name="imagined-cloning", weight=self.imagined_cloning_weight),
        ]
        kept = [each for each in own if each.weight and each.name not in self.objectives]
        return [*kept, *super().terms()]

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.warm_start and all(each.needs for each in self.terms()):
            raise ValueError("warm_start needs a cloning_weight above 0")
        for each in self.terms():
            for need in sorted(
                each.needs & {"sample_gradients", "log_probabilities"} - self.head.offers
            ):
                raise ValueError(
                    f"the objective {each.name} needs {need.replace('_', ' ')}, which the "
                    f"{self.head.name} head does not give; choose another, or set its weight to 0"
                )
        return self

    def check(self, state: StateSpec, frames: int, model: str) -> None:
        if not state.differentiable and any(
            "dynamics_gradients" in each.needs for each in self.terms()
        ):
            raise UserError(
                f"{self.name} needs differentiable rollouts, and {model} has none. Choose another "
                "agent.name or sequence_model.name."
            )
        if self.context + self.horizon > frames:
            raise UserError(
                f"agent.context + agent.horizon = {self.context} + {self.horizon} is beyond the "
                f"{frames} frames that the world model trains on (wm.sequence_length). Lower one "
                "of them, or train a world model on longer sequences."
            )

    def check_reward(self, reward: RewardConfig, state: StateSpec) -> None:
        if reward.learnt and self.language_share < 1:
            raise UserError(f"{reward.name} needs a sentence. Add --set agent.language_share=1.")
        if reward.learnt and state.filtered:
            raise UserError(
                f"{reward.name} learns from single frames, but this model's latent needs their "
                "history. Choose another reward.name."
            )
