from pydantic import Field

from dreamformer_schemas.agent_parts import PlannerConfig


class BestOfNConfig(PlannerConfig):
    """Dreams some of the policy's own futures, and begins the one that scores best."""

    samples: int = Field(16, ge=1, le=4096)
    horizon: int = Field(8, ge=1, le=1024)
    """The steps of each future; at least those that are carried out."""
