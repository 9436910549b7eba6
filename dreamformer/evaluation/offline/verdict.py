"""What the offline figures say, and what they cannot."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from dreamformer.evaluation.offline.actions import Trace
from dreamformer_schemas.dream import Fidelity
from dreamformer_schemas.results import Interval

RESAMPLES, FEWEST_EPISODES = 2000, 5
CLEAR_LEAD = 0.1  # dB
LIMITS = (
    "This is not a success rate. The policy saw only recorded frames, so nothing here shows "
    "whether it recovers from its own mistakes, or finishes the task.",
    "Where a task can be done in several ways, a good policy may differ from the recording.",
    "It holds only for cameras, lighting and objects like those in the recordings.",
)


def relative_error(traces: Sequence[Trace]) -> tuple[float | None, Interval | None]:
    """The policy's error over a constant guess's. Each dimension that varies counts alike."""
    episodes = np.unique([trace.episode for trace in traces], return_inverse=True)[1]
    members = np.eye(episodes.max() + 1)[episodes].T
    policy, constant = (
        members @ np.array([trace.errors(guess) for trace in traces])
        for guess in ("policy", "constant")
    )
    size = np.abs(np.concatenate([trace.recorded for trace in traces])).sum(0)
    if not (varies := constant.sum(0) > 1e-6 * size).any():
        return None, None

    def ratio(counts: NDArray[np.int64]) -> NDArray[np.float64]:
        ours, theirs = counts @ policy[:, varies], counts @ constant[:, varies]
        shares = np.divide(ours, theirs, out=np.full_like(ours, np.nan), where=theirs > 0)
        return np.asarray(np.ma.masked_invalid(shares).mean(-1).filled(1))

    count = len(members)
    value = float(ratio(np.ones((1, count), np.int64))[0])
    if count < FEWEST_EPISODES:
        return value, None
    counts = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)
    low, high = np.percentile(ratio(counts), [2.5, 97.5])
    return value, (float(low), float(high))


def of_policy(
    relative: float | None, interval: Interval | None, own: dict[str, float], last: dict[str, float]
) -> Iterator[str]:
    if relative is None:
        yield "The held-out actions never vary, so they cannot tell a policy from a constant."
        return
    spread = f" (95%: {interval[0]:.0%} to {interval[1]:.0%})" if interval else ""
    yield f"The policy's error is {relative:.0%} of that of a constant guess{spread}."
    if relative >= 1 or (interval and interval[1] >= 1):
        yield (
            "It has not been shown to learn anything that carries over to new recordings. Do not "
            "run it on the robot. Record more episodes, or train for longer."
        )
    elif interval:
        yield "So it has learnt to act on what it sees, in recordings that it did not train on."
    else:
        yield f"With fewer than {FEWEST_EPISODES} held-out episodes, that lead may be chance."
    better = sum(own[name] < last[name] for name in own)
    yield (
        f"It beats repeating the last recorded action in {better} of {len(own)} dimensions. That "
        "baseline is told the operator's last action, which the policy is not."
    )


def of_world_model(found: Fidelity) -> Iterator[str]:
    for camera, view in found.views.items():
        if view.dream < view.other_actions + CLEAR_LEAD:
            judged = "does as well under other actions, so it has not learnt what actions do"
        elif view.dream < view.last_frame + CLEAR_LEAD:
            judged = "follows the actions, but is no nearer the truth than the last real frame"
        else:
            judged = "follows the actions, and is nearer the truth than the last real frame"
        yield f"The world model's dream of {camera} {judged}."
