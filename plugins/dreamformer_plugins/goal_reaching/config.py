from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat, SerializeAsAny

from dreamformer.registry import nested
from dreamformer_schemas.agent_parts import PlannerConfig
from dreamformer_schemas.parts import PolicyConfig

GOAL = "goal."  # before a field's name: that field, as it is to be


def _cem_unless_named(table: Any) -> Any:
    return {"name": "cem"} | table if isinstance(table, dict) else table


Planning = Annotated[
    SerializeAsAny[PlannerConfig], nested("planner"), BeforeValidator(_cem_unless_named)
]


class GoalPlannerConfig(PolicyConfig):
    """Plans in a run's world model, toward the goal picture that the benchmark shows."""

    run: str = ""
    """The run whose world model is used. It needs no agent."""
    planner: Planning = Field({}, validate_default=True)
    """A table with the settings of a planner, and its `name` if that is not `cem`."""
    hold: int = Field(5, ge=1, le=100)
    """The steps for which each of the planner's actions is held."""
    execute: int = Field(5, ge=1, le=1024)
    """The planner's actions that are carried out before it plans again."""
    deviation: PositiveFloat = 0.25
    """Of the random actions from which it starts, where 1 is the reach of the data's actions."""
    context: int = Field(3, ge=1, le=4096)
    """The real frames before a dream, at most."""
    device: str = "auto"
