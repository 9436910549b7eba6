"""What a data set's reward column says of each frame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from dreamformer.data.windows import Spans
from dreamformer.interfaces.data_source import DataSource

FORESIGHT = 0.25  # of a usual label's length: how far ahead the rewards to come are averaged
TO_COME = 2 / 3  # their share in a frame's prospect


class Rewards(NamedTuple):
    earned: NDArray[np.float32]  # on arriving in each frame, from 0 to 1
    prospect: NDArray[np.float32]  # the same, mixed with what followed
    enough: float  # what counts as done


def read_rewards(data: DataSource, episodes: Spans, labels: Spans) -> Rewards | None:
    """A planner that sees only what is earned will not give up a little of it to get more."""
    if not (field := data.index.spec.reward):
        return None
    earned, to_come = np.full((2, data.index.frames), np.nan, np.float32)
    rate = min(1, 1 / (FORESIGHT * float(np.median(labels.stops - labels.starts))))
    for start, stop in zip(episodes.starts.tolist(), episodes.stops.tolist(), strict=True):
        column = data.read(start, stop, [field])[field][:, 0]
        earned[start:stop] = np.r_[column[0], column[:-2], column[-2:].max()][: stop - start]
        last = earned[stop - 1]  # which is taken to go on for ever
        to_come[start:stop] = lfilter([rate], [1, rate - 1], earned[start:stop][::-1] - last)[::-1]
        to_come[start:stop] += last
    lowest, highest = np.nanmin(earned), np.nanmax(earned)
    earned, to_come = ((each - lowest) / ((highest - lowest) or 1) for each in (earned, to_come))
    best = [
        earned[start:stop].max() for start, stop in zip(labels.starts, labels.stops, strict=True)
    ]
    enough = float(np.quantile(best, 0.1))  # most demonstrations succeed
    prospect = (earned + TO_COME * (to_come - earned)).clip(0, 1)
    return Rewards(earned, prospect, enough) if enough > 0 else None
