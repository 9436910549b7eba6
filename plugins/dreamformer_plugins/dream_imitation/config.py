from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from dreamformer_schemas.base import Schema, UserError
from dreamformer_schemas.parts import (
    AgentAlgorithmConfig,
    Depth,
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


class Layers(Schema):
    width: Width
    depth: Depth


class PlanSettings(Schema):
    categories: Width = 32
    classes: int = Field(32, ge=2, le=65_536)
    proposer: Layers = Layers(width=2048, depth=4)
    blocks: Depth = 2
    """Of the recogniser's Transformer, as are the next three."""
    heads: Width = 8
    feed_forward: Width = 2048
    dropout: float = Field(0.1, ge=0, lt=1)
    features: Width = 4096
    """The recogniser's summary of a window."""
    kl_weight: NonNegativeFloat = 0.1
    """alpha_1."""
    kl_balance: Probability = 0.8
    """The share of the KL's gradient that goes to the proposer."""


class InferenceSettings(Schema):
    replan_every: PositiveInt = 30
    sample_actions: bool = True
    """Otherwise the actor gives the tanh of its mean."""
    draw_binary_actions: bool = False
    """Not in the paper: a gripper's action a is +1 with probability (1 + a) / 2. When it is only
    rounded, a policy that is never quite sure of the moment waits for ever."""
    keep_history: bool = False
    """Keep the context from one instruction to the next. CALVIN's protocol does not."""


class GoalsConfig(AgentAlgorithmConfig):
    """Expert windows, and the goal, plan and contrastive modules that learn from them."""

    adjustable = AgentAlgorithmConfig.adjustable | {"inference"}

    steps: NonNegativeInt = 200_000
    batch_size: Width = 512
    horizon: int = Field(32, ge=2)
    """H: the frames of a window, and the states of a rollout from its first."""
    shortest_window: int = Field(20, ge=2)
    """An expert window has between this many and H frames, and is padded to H. A shorter label
    is one window."""
    language_share: float = Field(0.5, gt=0, le=1)
    """The share of windows whose goal is a sentence; for the rest it is their last state."""
    label_trim: NonNegativeInt = 0
    """Not in the paper: the frames left out at the end of each label. A label that runs past its
    success teaches the robot to turn away, from states much like those just before the success."""
    state_code: Width = 128
    """The width to which a state is reduced for the goal and plan modules."""
    goal_size: Width = 32
    goal_encoder: Layers = Layers(width=2048, depth=2)
    plan: PlanSettings = PlanSettings()
    contrastive_weight: NonNegativeFloat = 3
    """alpha_2."""
    contrastive_starts: PositiveInt = 8
    """The contrastive loss uses the windows that begin at a label's last so many positions. For a
    label of more than 64 frames, the number grows in proportion."""

    @model_validator(mode="after")
    def _windows_fit(self) -> Self:
        if self.shortest_window > self.horizon:
            raise ValueError(
                f"shortest_window = {self.shortest_window} exceeds horizon = {self.horizon}; "
                "lower it too"
            )
        if self.state_code % self.plan.heads:
            raise ValueError(
                f"plan.heads = {self.plan.heads} does not divide state_code = {self.state_code}; "
                f"make state_code a multiple of {self.plan.heads}"
            )
        return self


class ActorCriticConfig(GoalsConfig):
    """A latent-plan actor and a lambda-return critic, trained through the frozen dynamics."""

    context: NonNegativeInt = 16
    """C: the real steps before a rollout, and before each action at inference."""
    short_context_share: Probability = 0.5
    """The share of batches with a shorter context, as the agent has after each reset."""

    sees: Literal["both", "z"] = "both"
    """The part of s = {h, z} that the agent is given. From h it can copy its last action."""
    state_features: Width = 1024
    actor: Layers = Layers(width=256, depth=8)
    modulated: bool = False
    """Not in the paper: goal and plan scale and shift each of the actor's layers (FiLM)."""
    critic: Layers = Layers(width=1024, depth=8)
    log_std: tuple[float, float] = (-5, 2)
    """The range of the actor's log standard deviation."""
    sign_binary_actions: bool = False
    """In imagination, round a gripper's action to -1 or +1, with a straight-through gradient."""

    dreamt_expert: bool = False
    """Not in the paper: the reward compares with what the model imagines under the expert's
    actions, not with the observed states, so that the model's own error cancels."""
    discount: Probability = 0.995
    td_lambda: Probability = 0.95
    return_weight: NonNegativeFloat = 1
    cloning_weight: NonNegativeFloat = 0
    """Not in the paper: a cloning loss on the expert's own states."""
    imagined_cloning_weight: NonNegativeFloat = 0
    """Table III's "w/o Dream Imitation": the squared error of actions in imagined states."""
    warm_start: float = Field(0, ge=0, lt=1)
    """Not in the paper: the first share of the stage, in which only cloning trains the actor."""
    actor_learning_rate: PositiveFloat = 2e-4
    actor_weight_decay: NonNegativeFloat = 0
    critic_learning_rate: PositiveFloat = 3e-4
    target_interval: PositiveInt = 100
    target_rate: float = Field(1, gt=0, le=1)
    """How far the target critic moves toward the critic, once in each interval."""

    inference: InferenceSettings = InferenceSettings()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.warm_start and not self.cloning_weight:
            raise ValueError("warm_start needs a cloning_weight above 0")
        if self.log_std[0] > self.log_std[1]:
            raise ValueError("log_std is [lowest, highest]; swap them")
        return self

    def check(self, state: StateSpec, frames: int, model: str) -> None:
        if not state.differentiable:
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
