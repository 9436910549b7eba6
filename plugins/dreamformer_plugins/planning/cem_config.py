from typing import Self

from pydantic import Field, model_validator

from dreamformer_schemas.agent_parts import PlannerConfig


class CEMConfig(PlannerConfig):
    """The cross-entropy method: draws actions from a Gaussian, and refits it to the best."""

    samples: int = Field(300, ge=2, le=4096)
    elites: int = Field(30, ge=2, le=4096)
    """The best of a round's samples, to which the Gaussian is fitted."""
    rounds: int = Field(30, ge=1, le=1000)
    """The first takes its samples from the policy."""
    horizon: int = Field(5, ge=1, le=1024)
    """The actions of each future; at least those that are carried out."""

    @model_validator(mode="after")
    def _elites_are_a_choice(self) -> Self:
        if self.elites >= self.samples:
            raise ValueError(f"elites = {self.elites} must be below samples; lower it")
        return self
