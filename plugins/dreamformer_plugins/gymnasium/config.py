from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, PositiveInt

from dreamformer.runtime.differences import leaves
from dreamformer_schemas.parts import BenchmarkConfig

Sentence = Annotated[str, Field(pattern=r"\S", max_length=500)]


def _undotted(table: Any) -> Any:
    """`--set` and TOML both read the dots in a field's name as nested tables."""
    return dict(leaves(table)) if isinstance(table, dict) else table


class GymnasiumConfig(BenchmarkConfig):
    """Any environment that is registered with Gymnasium, named by sim.id."""

    id: str = ""
    """As `gymnasium.make` takes it: `Name-v0`, or `module:Name-v0` if a module registers it."""
    kwargs: dict[str, JsonValue] = {}
    """For `gymnasium.make`."""
    fields: Annotated[dict[str, str], BeforeValidator(_undotted)] = {}
    """For each field of the training data, its source: a key of the observation (`a/b` if nested,
    and `observation` if it has no keys), `info/KEY`, or `render`. By default, each key itself."""
    success: str | None = None
    """The key of `info` that says that the task is done, or `terminated`. By default it is
    `is_success` or `success`; an environment that gives neither has no success rate."""
    score: Literal["sum", "max"] = "sum"
    """An episode's score: the sum of its rewards, or the highest."""
    steps: PositiveInt | None = None
    """The step limit; by default the one that the environment is registered with."""
    sentence: Sentence | None = None
    """The instruction; by default the one sentence of the training data."""

    def example(self) -> Self:
        return self if self.id else self.model_copy(update={"id": "Pendulum-v1"})
