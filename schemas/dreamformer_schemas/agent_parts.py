"""The base configs of the parts that an agent's settings nest."""

from typing import ClassVar, Literal

from pydantic import Field, NonNegativeFloat

from dreamformer_schemas.parts import PartConfig

Need = Literal["rollouts", "returns", "dynamics_gradients", "sample_gradients", "log_probabilities"]


class HeadConfig(PartConfig):
    kind = "head"
    offers: ClassVar[frozenset[Need]] = frozenset()
    """`sample_gradients` if its samples are reparameterised; `log_probabilities` if it has them."""

    chunk: int = Field(1, ge=1, le=256)
    """K: the actions that it predicts at once."""


class ObjectiveConfig(PartConfig):
    kind = "objective"
    needs: ClassVar[frozenset[Need]] = frozenset()
    """What it reads besides the demonstrations. Any other need implies `rollouts`."""

    weight: NonNegativeFloat = 1


class PlannerConfig(PartConfig):
    kind = "planner"
