"""A table's figures as text, alike on the page and in the terminal."""

from typing import NamedTuple

from dreamformer.evaluation.scores import LENGTH
from dreamformer_schemas.comparison import Estimate, PublishedScore, Row, ScoreTable
from dreamformer_schemas.results import Metric


class Cell(NamedTuple):
    value: str = ""
    interval: str = ""


class Column(NamedTuple):
    title: str
    metric: Metric
    main: bool
    """False for the rates that only break an average length down."""
    is_difference: bool = False


def cell(metric: Metric, estimate: Estimate, signed: bool = False) -> Cell:
    scale, digits, unit = (100, 1, "%") if metric.rate else (1, 2, "")

    def text(value: float, signed: bool = signed) -> str:
        return f"{scale * value:{'+' * signed}.{digits}f}"

    spread = "" if estimate.spread is None else f" ± {text(estimate.spread, False)}"
    interval = " to ".join(map(text, estimate.interval or ()))
    return Cell(f"{text(estimate.value)}{unit}{spread}", interval)


def columns(table: ScoreTable) -> list[Column]:
    """Each metric, and then the main ones' differences from the first row."""
    main = [metric for metric in table.metrics if metric.name == LENGTH] or table.metrics
    own = [Column(metric.title, metric, metric in main) for metric in table.metrics]
    if not any(row.differences for row in table.rows):
        return own
    titles = (
        [f"{metric.title} from the first" for metric in main] if main[1:] else ["From the first"]
    )
    return own + [Column(t, m, True, True) for t, m in zip(titles, main, strict=True)]


def cells(table: ScoreTable, row: Row) -> list[Cell]:
    found = []
    for _, metric, _, is_difference in columns(table):
        estimate = (row.differences if is_difference else row.metrics).get(metric.name)
        found.append(cell(metric, estimate, is_difference) if estimate else Cell())
    return found


def published_cells(table: ScoreTable, score: PublishedScore) -> list[Cell]:
    figures = {str(n): f"{rate:.1f}%" for n, rate in enumerate(score.percentages, 1)}
    figures[LENGTH] = f"{score.avg_seq_len:.2f}" + (f" ± {score.spread}" if score.spread else "")
    return [Cell("" if c.is_difference else figures.get(c.metric.name, "")) for c in columns(table)]


def departures(table: ScoreTable) -> list[str]:
    """A sentence for each reason that a row is not standard, naming the rows unless it is all."""
    sentences = []
    for reason in dict.fromkeys(reason for row in table.rows for reason in row.reasons):
        whose = [row.name for row in table.rows if reason in row.reasons]
        named = f" ({'; '.join(whose)})" if len(whose) < len(table.rows) else ""
        sentences.append(f"Not standard{named}: {reason}.")
    return sentences
