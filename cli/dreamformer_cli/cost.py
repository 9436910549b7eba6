"""`cost`."""

from typing import Annotated

import typer

from dreamformer.cost import cost_table
from dreamformer_cli.options import JsonOption
from dreamformer_cli.output import show, table

app = typer.Typer()


@app.command()
def cost(
    horizon: Annotated[int, typer.Option(help="H: the states of a rollout.")] = 32,
    context: Annotated[int, typer.Option(help="The real frames before a rollout.")] = 16,
    as_json: JsonOption = False,
) -> None:
    """The paper's Table IV: the memory and attention that a rollout needs."""
    costs = cost_table(horizon, context)
    designs = table("Design", "Method", "Tokenizer", "Tokens/frame", "Passes/frame", "KV cache")
    formulas = table(
        f"Table IV at H = {horizon}", "Method", "Cached tokens", "Attention cost", "Causal pairs"
    )
    as_run = table(
        f"As run: {horizon - 1} predictions after {context} real frames",
        *("Method", "Cached tokens", "Query-key pairs", "With the context pass"),
    )
    for row in costs.rows:
        cache = f"fixed, C = {row.window}" if row.window else "growing"
        per_frame = (row.tokens_per_frame, row.passes_per_frame)
        designs.add_row(row.method, row.tokenizer, *map(str, per_frame), cache)
        formulas.add_row(
            row.method,
            f"{row.cached_formula} = {row.cached_tokens:,}",
            f"{row.attention_formula} = {row.attention_pairs:,}",
            f"{row.causal_pairs:,}",
        )
        counts = row.rollout_cached_tokens, row.rollout_pairs, row.rollout_pairs + row.context_pairs
        as_run.add_row(row.method, *(f"{count:,}" for count in counts))
    caveat = "These are counts, not speed-ups: attention is a small part of a rollout's arithmetic."
    show(costs, as_json, designs, formulas, as_run, caveat)
