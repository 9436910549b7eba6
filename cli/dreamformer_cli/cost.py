"""`cost`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.table import Table

from dreamformer.cost import cost_table
from dreamformer_cli.options import DeviceOption, JsonOption
from dreamformer_cli.output import show, table
from dreamformer_schemas.cost import CostTable, MeasuredRollouts, RolloutSize

app = typer.Typer()


@app.command()
def cost(
    horizon: Annotated[int, typer.Option(help="H: the states of a rollout.")] = 32,
    context: Annotated[int, typer.Option(help="The real frames before a rollout.")] = 16,
    measure: Annotated[
        bool, typer.Option("--measure", help="Also time each model, at one width and depth.")
    ] = False,
    runs: Annotated[
        list[Path] | None, typer.Option("--run", help="Time this run's model instead. Repeatable.")
    ] = None,
    width: Annotated[int, typer.Option(min=1, help="Of the models that are timed.")] = 128,
    depth: Annotated[int, typer.Option(min=1, max=256, help="Their layers.")] = 4,
    batch: Annotated[int, typer.Option(min=1, help="The rollouts that run at once.")] = 8,
    repeats: Annotated[int, typer.Option(min=1, help="Timings, of which the median counts.")] = 3,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """The paper's Table IV: the memory and attention that a rollout needs."""
    costs = cost_table(horizon, context)
    tables = _counted(costs)
    if measure or runs:
        from dreamformer.bench.rollouts import measure_rollouts

        size = RolloutSize(
            horizon=horizon, context=context, batch=batch, width=width, depth=depth, repeats=repeats
        )
        measured = measure_rollouts(size, runs or (), device=device)
        costs = costs.model_copy(update={"measured": measured})
        tables.append(
            _measured(measured, "as trained" if runs else f"width {width}, depth {depth}")
        )
    show(costs, as_json, *tables)


def _counted(costs: CostTable) -> list[RenderableType]:
    designs = table(
        "Design", "Method", "Part", "Tokenizer", "Tokens a frame", "Passes a frame", "Cache"
    )
    formulas = table(
        f"Table IV at H = {costs.horizon}",
        *("Method", "Cached tokens", "Attention cost", "Causal pairs"),
    )
    as_run = table(
        f"As run: {costs.horizon - 1} predictions after {costs.context} real frames",
        *("Method", "Cached tokens", "Query-key pairs", "With the context pass"),
    )
    for row in costs.rows:
        cache = "none" if row.attention != "causal" else "fixed" if row.window else "growing"
        cache += f", C = {row.window}" if row.window else ""
        per_frame = f"{row.tokens_per_frame}", f"{row.passes_per_frame:g}"
        designs.add_row(row.method, row.part, row.tokenizer, *per_frame, cache)
        formulas.add_row(
            row.method,
            f"{row.cached_formula} = {row.cached_tokens:,}".removeprefix("0 = "),
            f"{row.attention_formula} = {row.attention_pairs:,}".removeprefix("0 = "),
            f"{row.causal_pairs:,}",
        )
        counts = row.rollout_cached_tokens, row.rollout_pairs, row.rollout_pairs + row.context_pairs
        as_run.add_row(row.method, *(f"{count:,}" for count in counts))
    for name in costs.undeclared:
        designs.add_row("", name, "declares no design")
    caveat = "These are counts, not speed-ups: attention is a small part of a rollout's arithmetic."
    return [designs, formulas, as_run, caveat]


def _measured(measured: MeasuredRollouts, sizes: str) -> Table:
    where = f"{measured.device}, {measured.threads} thread(s)"
    rows = table(
        f"Measured on {where}: {sizes}, batch {measured.size.batch}",
        *("Model", "Tokens a frame", "Parameters", "Frames a second", "Peak MB"),
    )
    for row in measured.rows:
        figures = row.tokens_per_frame, row.parameters, row.frames_per_second, row.peak_mb
        rows.add_row(row.name, *(f"{figure:,.0f}" for figure in figures))
    return rows
