"""From chain records to scores with 95% intervals."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import sqrt
from statistics import NormalDist

import numpy as np

from dreamformer_schemas.results import ChainRecord, EvalResult, EvalSetup, Interval, TaskCount

Z = NormalDist().inv_cdf(0.975)


def rate_interval(successes: float, total: int) -> Interval:
    """Wilson's score interval."""
    centre = (successes + Z**2 / 2) / (total + Z**2)
    half = Z * sqrt(successes * (total - successes) / total + Z**2 / 4) / (total + Z**2)
    rate = successes / total
    return min(rate, max(0.0, centre - half)), max(rate, min(1.0, centre + half))


def mean_interval(scores: Iterable[float], highest: int) -> Interval:
    """A normal interval, with Z²/2 made-up chains at either end as in Agresti and Coull's.

    Without them, a few chains that all score alike would claim to know the mean exactly.
    """
    values = np.array([*scores, 0, highest])
    weights = np.array([1.0] * (len(values) - 2) + [Z**2 / 2] * 2)
    centre = float(np.average(values, weights=weights))
    half = Z * sqrt(np.average((values - centre) ** 2, weights=weights) / weights.sum())
    return max(0.0, centre - half), min(float(highest), centre + half)


def worst_error(records: Sequence[ChainRecord]) -> float | None:
    return max((r.renderer_error for r in records if r.renderer_error is not None), default=None)


def summarise(setup: EvalSetup, records: Sequence[ChainRecord]) -> EvalResult:
    chains = sorted((record.chain for record in records), key=lambda chain: chain.index)
    scores = [chain.score for chain in chains]
    highest = max(len(chain.tasks) for chain in chains)
    reached = {str(n): sum(score >= n for score in scores) for n in range(1, highest + 1)}
    done = Counter(task for chain in chains for task in chain.tasks[: chain.score])
    tried = Counter(task for chain in chains for task in chain.tasks[: len(chain.steps)])
    reasons = [*setup.reasons, *dict.fromkeys(r for record in records for r in record.reasons)]
    complete = len(chains) == setup.chain_count
    if not complete:
        reasons.append(f"it is unfinished: {len(chains)} of {setup.chain_count} chains have run")
    return EvalResult(
        **dict(setup) | {"reasons": reasons},
        renderer_error=worst_error(records),
        avg_seq_len=sum(scores) / len(chains),
        avg_seq_len_interval=mean_interval(scores, highest),
        chain_sr={n: count / len(chains) for n, count in reached.items()},
        chain_sr_intervals={n: rate_interval(count, len(chains)) for n, count in reached.items()},
        task_info={
            task: TaskCount(success=done[task], total=tried[task]) for task in sorted(tried)
        },
        standard=not reasons,
        complete=complete,
        chains=tuple(chains),
    )
