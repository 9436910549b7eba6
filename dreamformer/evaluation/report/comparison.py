"""From evaluations to tables: one for each test, with a row for each method."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dreamformer import registry
from dreamformer.evaluation.report.entries import Entry, Test
from dreamformer.evaluation.scores import mean_interval, rate_interval
from dreamformer_schemas.base import UserError
from dreamformer_schemas.comparison import Estimate, PublishedScore, Row, ScoreTable
from dreamformer_schemas.results import Interval, TaskCount

Key = TypeVar("Key")


def compare(entries: Sequence[Entry], names: dict[Path, str]) -> tuple[ScoreTable, ...]:
    """Tables and rows come in the order of their first entries."""
    tests = _grouped(entries, lambda entry: entry.test)
    return tuple(_table(test, its, names) for test, its in tests.items())


def _grouped(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> dict[Key, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups


def _table(test: Test, entries: Sequence[Entry], names: dict[Path, str]) -> ScoreTable:
    # A copy of a run is not another seed. Nor are the same weights scored again: they get a row.
    copies = _grouped(entries, lambda entry: (entry.method, entry.weights, *entry.details.values()))
    distinct, seen = [same[0] for same in copies.values()], Counter[tuple[str, str]]()

    def row_of(entry: Entry) -> tuple[str, int]:
        seen[entry.method, entry.weights] += 1
        return entry.method, seen[entry.method, entry.weights]

    methods = list(_grouped(distinct, row_of).values())
    rows: list[Row] = []
    first = np.array([entry.scores for entry in methods[0]]).mean(0)
    for seeds in methods:
        siblings = [entry for entry in distinct if entry.source == seeds[0].source]
        telling = [
            words
            for key, words in seeds[0].details.items()
            if any(other.details.get(key) != words for other in siblings)
            or (key == "step" and seeds[0].weights and not seeds[0].final)
        ]
        name = ", ".join(names[entry.source] for entry in seeds)
        name += f" ({', '.join(telling)})" if telling else ""
        rows.append(_row(name, seeds, first if rows and test.paired else None))
    return ScoreTable(
        title=test.title,
        simulator=test.simulator,
        split=test.split,
        chains=len(first),
        rows=tuple(rows),
        published=_published(test),
    )


def _row(name: str, seeds: Sequence[Entry], reference: NDArray[np.float64] | None) -> Row:
    """Each chain counts once, with its mean over the seeds: more seeds are not more chains."""
    scores, longest = np.array([entry.scores for entry in seeds]), seeds[0].longest
    chains, difference = scores.mean(0), None
    if reference is not None:
        low, high = mean_interval(chains - reference + longest, 2 * longest)
        difference = Estimate(
            value=(chains - reference).mean(), interval=(low - longest, high - longest)
        )
    done, tried = Counter[str](), Counter[str]()
    for entry in seeds:
        done.update({task: count.success for task, count in entry.task_info.items()})
        tried.update({task: count.total for task, count in entry.task_info.items()})
    reached = {str(n): scores >= n for n in range(1, longest + 1)}
    return Row(
        name=name,
        sources=tuple(str(entry.source) for entry in seeds),
        chain_sr={
            n: _estimate(hits, rate_interval(hits.mean(0).sum(), len(chains)))
            for n, hits in reached.items()
        },
        avg_seq_len=_estimate(scores, mean_interval(chains, longest)),
        difference=difference,
        task_info={t: TaskCount(success=done[t], total=tried[t]) for t in sorted(tried)},
        reasons=tuple(dict.fromkeys(reason for entry in seeds for reason in entry.reasons)),
    )


def _estimate(values: NDArray[np.int64 | np.bool_], interval: Interval) -> Estimate:
    """From values (seeds, chains)."""
    means = values.mean(1)
    spread = means.std(ddof=1) if len(means) > 1 else None
    return Estimate(value=means.mean(), interval=interval, spread=spread)


def _published(test: Test) -> tuple[PublishedScore, ...]:
    with suppress(UserError):  # a simulator that is not installed here has none
        scores = registry.configure("benchmark", test.simulator or "").published()
        return tuple(score for score in scores if score.split == test.split)
    return ()
