"""From evaluations to tables: one for each test, with a row for each method."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from dreamformer.data.benchmarks import benchmark_configs
from dreamformer.evaluation.report.entries import Entry, Test
from dreamformer.evaluation.scores import LENGTH, difference, estimate
from dreamformer_schemas.comparison import PublishedScore, Row, ScoreTable
from dreamformer_schemas.results import Metric, TaskCount


def compare(entries: Sequence[Entry], names: dict[Path, str]) -> tuple[ScoreTable, ...]:
    """Tables and rows come in the order of their first entries."""
    tests = _grouped(entries, lambda entry: entry.test)
    return tuple(_table(test, its, names) for test, its in tests.items())


def _grouped[Key](entries: Iterable[Entry], key: Callable[[Entry], Key]) -> dict[Key, list[Entry]]:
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
    for seeds in methods:
        siblings = [entry for entry in distinct if entry.source == seeds[0].source]
        telling = [
            words
            for key, words in seeds[0].details.items()
            if any(other.details.get(key) != words for other in siblings)
            or (key == "step" and seeds[0].weights and not seeds[0].final)
        ]
        telling += seeds[0].remarks
        name = ", ".join(names[entry.source] for entry in seeds)
        name += f" ({', '.join(telling)})" if telling else ""
        rows.append(_row(name, seeds, methods[0] if rows and test.paired else ()))
    return ScoreTable(
        title=test.title,
        simulator=test.simulator,
        split=test.split,
        chains=len(next(iter(entries[0].values.values()))),
        noun=test.noun,
        metrics=tuple(entries[0].values),
        rows=tuple(rows),
        published=_published(test),
    )


def _row(name: str, seeds: Sequence[Entry], reference: Sequence[Entry]) -> Row:
    metrics = {m.name: estimate(m, _values(seeds, m)) for m in seeds[0].values}
    gaps = {
        m.name: difference(m, _values(seeds, m), _values(reference, m))
        for m in seeds[0].values
        if reference
    }
    done, tried = Counter[str](), Counter[str]()
    for entry in seeds:
        done.update({task: count.success for task, count in entry.task_info.items()})
        tried.update({task: count.total for task, count in entry.task_info.items()})
    return Row(
        name=name,
        sources=tuple(str(entry.source) for entry in seeds),
        metrics=metrics,
        differences=gaps,
        chain_sr={n: rate for n, rate in metrics.items() if LENGTH in metrics and n != LENGTH},
        avg_seq_len=metrics.get(LENGTH),
        difference=gaps.get(LENGTH),
        task_info={t: TaskCount(success=done[t], total=tried[t]) for t in sorted(tried)},
        reasons=tuple(dict.fromkeys(reason for entry in seeds for reason in entry.reasons)),
    )


def _values(seeds: Sequence[Entry], metric: Metric) -> list[list[float]]:
    return [entry.values[metric] for entry in seeds]


def _published(test: Test) -> tuple[PublishedScore, ...]:
    config = benchmark_configs().get(test.simulator or "")  # it may not be installed here
    return tuple(s for s in config.published() if s.split == test.split) if config else ()
