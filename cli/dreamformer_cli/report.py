"""`report`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType

from dreamformer_cli import options
from dreamformer_cli.output import show, table
from dreamformer_schemas.comparison import Comparison, ScoreTable

app = typer.Typer()

SETTINGS_SHOWN = 20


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
    from dreamformer.evaluation.report.training import in_words

    result = reports.report(sources or [options.DEFAULT_RUN], out, split=split)
    lines = [line for scores in result.tables for line in _describe(scores)]
    lines += _settings(result)
    lines += map(in_words, result.unfinished)
    lines += [f"{run} has not been evaluated." for run in result.unscored]
    show(result, as_json, *lines, f"Page: {result.page}")


def _settings(result: Comparison) -> Iterator[RenderableType]:
    from dreamformer.evaluation.report.settings import as_text

    if not result.settings:
        return
    names = list(dict.fromkeys(name for values in result.settings.values() for name in values))
    rows = table("Settings that differ", "", *names)
    for key, values in list(result.settings.items())[:SETTINGS_SHOWN]:
        rows.add_row(key, *(as_text(values[name]) if name in values else "-" for name in names))
    yield rows
    if (more := len(result.settings) - SETTINGS_SHOWN) > 0:
        yield f"The page has {more} more."


def _describe(scores: ScoreTable) -> Iterator[RenderableType]:
    from dreamformer.evaluation.report.cells import cells, columns, departures, published_cells

    def narrow(value: str, interval: str, main: bool) -> str:
        return f"{value}\n{interval}".strip() if main else value.replace("%", "").partition(" ")[0]

    heads = columns(scores)
    titles = [c.title.replace(" from", "\nfrom") if c.main else c.metric.name for c in heads]
    rows = table("", "", *titles)
    rows.collapse_padding, rows.pad_edge, rows.columns[0].overflow = True, False, "fold"
    for column in rows.columns[1:]:
        column.no_wrap = True
    measured = [(row.name, cells(scores, row)) for row in scores.rows]
    published = [
        (f"{score.method} (published, {score.source})", published_cells(scores, score))
        for score in scores.published
    ]
    for section in (measured, published):
        for name, its in section:
            rows.add_row(name, *(narrow(*c, head.main) for c, head in zip(its, heads, strict=True)))
        rows.add_section()
    yield scores.title
    yield rows
    if not all(head.main for head in heads):
        yield "The numbered columns are the percent of chains, by instructions in a row."
    yield "± is over seeds, and ranges are 95%."
    yield from departures(scores)
    yield ""
