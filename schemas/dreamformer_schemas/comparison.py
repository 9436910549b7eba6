"""What `report` prints: scores side by side, in one table for each test that was taken."""

from pydantic import JsonValue

from dreamformer_schemas.base import Schema
from dreamformer_schemas.results import Interval, Metric, TaskCount, optional
from dreamformer_schemas.run import StageName
from dreamformer_schemas.watching import Status


class PublishedScore(Schema):
    """A row of a paper's table. Nothing here has measured it."""

    source: str
    split: str
    method: str
    percentages: tuple[float, ...]
    """Of the chains with 1, 2 and so on instructions done."""
    avg_seq_len: float
    spread: float | None = None
    """The standard deviation of the average length over seeds."""


class ImportedScores(Schema):
    """One evaluation by a benchmark's own evaluator, which keeps no record of single chains."""

    evaluator: str
    name: str
    """What tells it from the others in its file, such as `epoch 7`."""
    scores: tuple[int, ...]
    """The tasks done in each chain, in no particular order."""
    longest: int
    """The tasks in a chain."""
    task_info: dict[str, TaskCount]
    reasons: tuple[str, ...]
    """Each way in which it is seen to depart from the official protocol."""


class Estimate(Schema):
    """A mean over seeds."""

    value: float
    interval: Interval | None
    """From the choice of chains alone."""
    spread: float | None = None
    """The standard deviation over seeds, if there are several."""


class Row(Schema):
    """One evaluation, or those of runs that differ only in their seeds."""

    name: str
    sources: tuple[str, ...]
    """The run or the file of each seed."""
    metrics: dict[str, Estimate]
    differences: dict[str, Estimate]
    """From the table's first row, chain by chain."""
    chain_sr: dict[str, Estimate] = optional({})
    avg_seq_len: Estimate | None = None
    difference: Estimate | None = None
    """In average length. These three repeat the above, where tasks in a row are the score."""
    task_info: dict[str, TaskCount]
    """Summed over the seeds."""
    reasons: tuple[str, ...]
    """Each way in which it departs from the official protocol."""


class ScoreTable(Schema):
    title: str
    simulator: str | None
    split: str | None
    chains: int
    noun: str
    """What the benchmark calls a chain."""
    metrics: tuple[Metric, ...]
    rows: tuple[Row, ...]
    published: tuple[PublishedScore, ...] = ()


class Unfinished(Schema):
    """A stage that is still training, or that has been stopped."""

    run: str
    stage: StageName
    step: int
    share_done: float
    phase: str | None
    """If it has several."""
    status: Status | None
    """The last that its trainer wrote."""


class Comparison(Schema):
    tables: tuple[ScoreTable, ...]
    unscored: tuple[str, ...]
    """The runs that have no evaluation."""
    page: str
    unfinished: tuple[Unfinished, ...] = ()
    settings: dict[str, dict[str, JsonValue]] = {}
    """Those in which the runs differ, each with the value of every run that has it."""
