from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    model_validator,
)

from dreamformer.registry import nested
from dreamformer_schemas.agent_parts import HeadConfig, ObjectiveConfig
from dreamformer_schemas.base import Schema
from dreamformer_schemas.parts import AgentAlgorithmConfig, Depth, Probability, Width


def _named(tables: Any) -> Any:
    if not isinstance(tables, dict):
        return tables
    return {k: v | {"name": k} if isinstance(v, dict) else v for k, v in tables.items()}


Head = Annotated[SerializeAsAny[HeadConfig], nested("head")]
Objectives = Annotated[
    dict[str, Annotated[SerializeAsAny[ObjectiveConfig], nested("objective")]],
    BeforeValidator(_named),
]


class GaussianConfig(HeadConfig):
    """A Gaussian, squashed by a tanh. Cloning takes the L1 error of its mean."""

    offers = frozenset({"sample_gradients", "log_probabilities"})

    log_std: tuple[float, float] = (-5, 2)
    """The range of the log standard deviation."""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.log_std[0] > self.log_std[1]:
            raise ValueError("log_std is [lowest, highest]; swap them")
        return self


class MixtureConfig(HeadConfig):
    """A mixture of discretised logistics for each motion, and a Bernoulli for each switch."""

    offers = frozenset({"log_probabilities"})

    components: Width = 10
    bins: int = Field(10, ge=2, le=65_536)
    """The values to which a motion is discretised."""


class FlowConfig(HeadConfig):
    """Flow matching: a small network carries noise to a chunk, along straight lines."""

    offers = frozenset({"sample_gradients"})

    width: Width = 256
    depth: Depth = 3
    steps: int = Field(4, ge=1, le=1000)
    """Euler steps for each sample."""
    scale: PositiveFloat = 1
    """Actions are multiplied by this inside the flow. They should then spread about as widely as
    its noise, whose standard deviation is 1, or their detail drowns in it."""


class CloningObjectiveConfig(ObjectiveConfig):
    """The head's own loss on the expert's actions, in the expert's states."""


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
    """The steps after which a new latent plan is drawn, and a recurrent actor starts afresh."""
    sample_actions: bool = True
    """Otherwise the head gives its likeliest motions."""
    execute: PositiveInt | None = None
    """How many actions of each chunk are carried out; by default, all."""
    nearest_task: bool = True
    """An agent that trained with an `anchor_weight` takes each sentence for the nearest task that
    it was taught. Otherwise it follows the sentence's own goal."""


class ActorConfig(AgentAlgorithmConfig):
    """Expert windows; the goal, plan and contrastive modules and the head."""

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
    swap_sentences: bool = False
    """Not in the paper: a window gets the sentence of any label of its task. Where each label has
    its own wording, an actor otherwise learns each demonstration by heart from that."""
    anchor_weight: NonNegativeFloat = 0
    """Not in the paper: of a loss that draws a sentence's goal to a fixed point for its task. The
    actions alone hardly part the goals of two tasks that differ only in a colour."""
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
    head: Head
    """The action head: a table with its `name` and its settings."""
    objectives: Objectives = {}
    """More terms for the loss: a table of settings for each objective, under its name."""
    inference: InferenceSettings = InferenceSettings()

    def terms(self) -> list[ObjectiveConfig]:
        """Every objective that has a weight."""
        return [each for each in self.objectives.values() if each.weight]

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, given: Any) -> Any:
        """Runs of format version 1 hold their head's settings beside the agent's own."""
        default = cls.model_fields["head"].default
        own = type(default).model_fields.keys() - HeadConfig.model_fields.keys()
        if not isinstance(given, dict) or not isinstance(head := given.get("head", {}), dict):
            return given
        rest = {key: value for key, value in given.items() if key not in own}
        moved = {key: given[key] for key in own & given.keys()}
        return rest | {"head": {"name": default.name} | head | moved}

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
