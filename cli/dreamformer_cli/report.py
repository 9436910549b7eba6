"""`report`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType

from dreamformer_cli import options
from dreamformer_cli.output import show, table
from dreamformer_schemas.comparison import Estimate, ScoreTable

app = typer.Typer()


@app.command()
def report(
    sources: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="RUN...",
            show_default=str(options.DEFAULT_RUN),
            help="Runs, or results.json files. The others are set against the first.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(show_default="report.html, in a lone run", help="The page.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="The split that the files from CALVIN's evaluator scored.")
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Lay runs side by side: print their scores, and write one self-contained page."""
    from dreamformer.evaluation import report as reports

    result = reports.report(sources or [options.DEFAULT_RUN], out, split=split, simulator="calvin")
    lines = [line for scores in result.tables for line in _describe(scores)]
    lines += [f"{run} has not been evaluated." for run in result.unscored]
    show(result, as_json, *lines, f"Page: {result.page}")


def _describe(scores: ScoreTable) -> Iterator[RenderableType]:
    paired = any(row.difference for row in scores.rows)
    rows = table("", "", *scores.rows[0].chain_sr, "Avg. len.", *["From the first"] * paired)
    rows.collapse_padding, rows.pad_edge, rows.columns[0].overflow = True, False, "fold"
    for column in rows.columns[1:]:
        column.no_wrap = True
    for row in scores.rows:
        rates = [f"{100 * rate.value:.1f}" for rate in row.chain_sr.values()]
        gap = [_estimate(row.difference, "+.2f")] if row.difference else []
        rows.add_row(row.name, *rates, _estimate(row.avg_seq_len, ".2f"), *gap)
    rows.add_section()
    for score in scores.published:
        length = f"{score.avg_seq_len:.2f}" + (f" ± {score.spread}" if score.spread else "")
        name = f"{score.method} (published, {score.source})"
        rows.add_row(name, *(f"{rate:.1f}" for rate in score.percentages), length)
    yield scores.title
    yield rows
    yield "Percent of chains, by instructions in a row. ± is over seeds, and ranges are 95%."
    for reason in dict.fromkeys(reason for row in scores.rows for reason in row.reasons):
        whose = [row.name for row in scores.rows if reason in row.reasons]
        named = f" ({'; '.join(whose)})" if len(whose) < len(scores.rows) else ""
        yield f"Not standard{named}: {reason}."
    yield ""


def _estimate(estimate: Estimate, style: str) -> str:
    spread = "" if estimate.spread is None else f" ± {estimate.spread:.2f}"
    low, high = estimate.interval
    return f"{estimate.value:{style}}{spread}\n{low:{style}} to {high:{style}}"
