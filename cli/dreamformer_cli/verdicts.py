"""What `eval --offline` and `eval --in-dreams` print."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType

from dreamformer_cli.diagnose import fidelity_table
from dreamformer_cli.output import table
from dreamformer_schemas.dream_score import DreamScore
from dreamformer_schemas.offline import OfflineResult


def describe_offline(result: OfflineResult, run: Path) -> Iterator[RenderableType]:
    yield (
        f"The agent at step {result.training_step:,}, on {result.frames:,} frames of "
        f"{result.labels:,} held-out labels."
    )
    errors = table(
        "Mean absolute error, in the robot's units", "", "Policy", "Last action", "Constant guess"
    )
    for name, error in result.action_error.items():
        figures = error, result.baseline_error[name], result.constant_error[name]
        errors.add_row(name, *(f"{figure:.3g}" for figure in figures))
    yield errors
    if result.world_model:
        yield from fidelity_table(result.world_model)
    yield from result.verdict
    yield "What this cannot show:"
    yield from (f"  - {limit}" for limit in result.limits)
    yield f"Predicted against recorded actions: {run / result.plot}"


def describe_dreams(result: DreamScore) -> Iterator[RenderableType]:
    yield (
        f"The agent at step {result.training_step:,}, in {result.episodes:,} dreams of "
        f"{result.step_limit} steps from {result.labels:,} held-out labels."
    )
    rows = table("", "", "Mean", "95% interval")
    for name, value in result.metrics.items():
        interval = " to ".join(f"{end:.2f}" for end in result.metric_intervals[name] or ())
        rows.add_row(name.capitalize(), f"{value:.2f}", interval)
    yield rows
    yield f"This is not a real score: {'; '.join(result.reasons)}."
    yield "Expect it to be too high, since a model that has seen few failures dreams few."
    yield "`dreamformer diagnose` shows how far the world model and the judge can be trusted."
