"""Labels in hindsight: the success rules alone say what a window of play shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dreamformer.interfaces.benchmark import Snapshot
from dreamformer_plugins.calvin.sentences import TRAINING
from dreamformer_plugins.calvin.tasks import tasks_done
from dreamformer_schemas.data import Label

SHORTEST = 20
FRAMES_PAST_SUCCESS = 4


@dataclass
class Success:
    """Frame numbers: of the instruction, of its success, and of the turn to something else."""

    start: int
    done: int
    end: int


def label(
    success: Success, snapshots: Sequence[Snapshot], rng: np.random.Generator
) -> Label | None:
    """The longest window between whose first and last frames exactly one task was done."""
    latest = min(max(success.end, success.done + FRAMES_PAST_SUCCESS), len(snapshots) - 1)
    earliest = max(success.done, success.start + SHORTEST - 1)
    at_success = tasks_done(snapshots[success.start], snapshots[success.done])
    if len(at_success) != 1:
        return None
    for last in range(latest, earliest - 1, -1):
        if tasks_done(snapshots[success.start], snapshots[last]) == at_success:
            (task,) = at_success
            text = TRAINING[task][rng.integers(len(TRAINING[task]))]
            return Label(start=success.start, stop=last + 1, text=text, task=task)
    return None
