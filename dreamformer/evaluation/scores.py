"""From chain records to scores with 95% intervals."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import sqrt
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dreamformer_schemas.comparison import Estimate
from dreamformer_schemas.results import (
    ChainRecord,
    EpisodeResult,
    EvalResult,
    EvalSetup,
    Interval,
    Metric,
    TaskCount,
)

Z = NormalDist().inv_cdf(0.975)
LENGTH = "avg_seq_len"

Values = dict[Metric, list[float]]  # each chain's own


def rate_interval(successes: float, total: int) -> Interval:
    """Wilson's score interval."""
    centre = (successes + Z**2 / 2) / (total + Z**2)
    half = Z * sqrt(successes * (total - successes) / total + Z**2 / 4) / (total + Z**2)
    rate = successes / total
    return min(rate, max(0.0, centre - half)), max(rate, min(1.0, centre + half))


def mean_interval(scores: Iterable[float], highest: float) -> Interval:
    """A normal interval, with Z²/2 made-up chains at either end as in Agresti and Coull's.

    Without them, a few chains that all score alike would claim to know the mean exactly.
    """
    values = np.array([*scores, 0, highest])
    weights = np.array([1.0] * (len(values) - 2) + [Z**2 / 2] * 2)
    centre = float(np.average(values, weights=weights))
    half = Z * sqrt(np.average((values - centre) ** 2, weights=weights) / weights.sum())
    return max(0.0, centre - half), min(float(highest), centre + half)


def student_interval(values: Sequence[float]) -> Interval | None:
    from scipy.special import stdtrit  # slow to import

    if (count := len(values)) < 2:
        return None
    mean = np.mean(values)
    half = stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / sqrt(count)
    return float(mean - half), float(mean + half)


def estimate(metric: Metric, values: ArrayLike) -> Estimate:
    """From values (chains,) or (seeds, chains).

    Each chain counts once, with its mean over the seeds: more seeds are not more chains.
    """
    table = np.atleast_2d(np.asarray(values, float))
    chains, seeds = table.mean(0), table.mean(1)
    if metric.rate:
        interval: Interval | None = rate_interval(chains.sum(), len(chains))
    elif metric.limits:
        least, most = metric.limits
        low, high = mean_interval(chains - least, most - least)
        interval = low + least, high + least
    else:
        interval = student_interval(chains.tolist())
    spread = seeds.std(ddof=1) if len(seeds) > 1 else None
    return Estimate(value=seeds.mean(), interval=interval, spread=spread)


def difference(metric: Metric, ours: ArrayLike, theirs: ArrayLike) -> Estimate:
    """Chain by chain, between two sets of values (seeds, chains)."""
    span = metric.limits[1] - metric.limits[0] if metric.limits else 0
    gap = Metric(name=metric.name, title=metric.title, limits=(-span, span) if span else None)
    return estimate(gap, np.asarray(ours).mean(0) - np.asarray(theirs).mean(0))


def in_a_row(scores: Sequence[int], longest: int) -> Values:
    """The metrics of a benchmark that has none of its own, from each chain's tasks done."""
    values = {
        Metric(name=str(n), title=f"{n} in a row", limits=(0, 1), rate=True): [
            float(score >= n) for score in scores
        ]
        for n in range(1, longest + 1)
    }
    return values | {Metric(name=LENGTH, title="Average length", limits=(0, longest)): [*scores]}


def values_of(result: EvalResult) -> Values:
    """Every metric of a result, whichever kind of benchmark gave it."""
    if metrics := result.metric_definitions:
        return {m: [episode.metrics[m.name] for episode in result.episodes] for m in metrics}
    longest = max(len(chain.tasks) for chain in result.chains)
    return in_a_row([chain.score for chain in result.chains], longest)


def estimates(result: EvalResult) -> dict[Metric, Estimate]:
    return {metric: estimate(metric, values) for metric, values in values_of(result).items()}


def worst_error(records: Sequence[ChainRecord]) -> float | None:
    return max((r.renderer_error for r in records if r.renderer_error is not None), default=None)


def summarise(setup: EvalSetup, records: Sequence[ChainRecord]) -> EvalResult:
    records = sorted(records, key=lambda record: record.chain.index)
    chains = tuple(record.chain for record in records)
    done = Counter(task for chain in chains for task in chain.tasks[: chain.score])
    tried = Counter(task for chain in chains for task in chain.tasks[: len(chain.steps)])
    reasons = [*setup.reasons, *dict.fromkeys(r for record in records for r in record.reasons)]
    complete = len(chains) == setup.chain_count
    if not complete:
        reasons.append(
            f"it is unfinished: {len(chains)} of {setup.chain_count} {setup.noun}s have run"
        )
    counts = {task: TaskCount(success=done[task], total=tried[task]) for task in sorted(tried)}
    result = EvalResult(
        **dict(setup) | {"reasons": reasons},
        renderer_error=worst_error(records),
        task_info=counts if setup.has_success else {},
        standard=not reasons,
        complete=complete,
        chains=() if setup.metric_definitions else chains,
        episodes=tuple(map(_episode, records)) if setup.metric_definitions else (),
    )
    return result.model_copy(update=_means(result))


def _episode(record: ChainRecord) -> EpisodeResult:
    chain = record.chain
    return EpisodeResult(
        index=chain.index, tasks=chain.tasks, steps=sum(chain.steps), metrics=record.metrics
    )


def _means(result: EvalResult) -> dict[str, Any]:
    found = estimates(result)
    means = {metric.name: each.value for metric, each in found.items()}
    intervals = {metric.name: each.interval for metric, each in found.items()}
    if result.metric_definitions:
        return {"metrics": means, "metric_intervals": intervals}
    length = {"avg_seq_len": means.pop(LENGTH), "avg_seq_len_interval": intervals.pop(LENGTH)}
    return length | {"chain_sr": means, "chain_sr_intervals": intervals}
