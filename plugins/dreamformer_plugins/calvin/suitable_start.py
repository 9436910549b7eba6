"""A start from which typed instructions can be carried out: for "open the drawer", a shut one."""

import re
from collections import Counter
from collections.abc import Sequence
from math import log

import numpy as np

from dreamformer_plugins.calvin.chain_sampling import (
    TABLE,
    Condition,
    possible_tasks,
    start_conditions,
)
from dreamformer_plugins.calvin.sentences import TRAINING

SMOOTHING = 0.1  # the count of a word that a task's sentences lack


def suitable_chain(texts: Sequence[str]) -> int:
    """The first official chain from whose start the most of these can be done in turn."""
    tasks = [task for text in texts if (task := likeliest_task(text))]
    possible = [_count_possible(condition, tasks) for condition in start_conditions()]
    return int(np.argmax(np.take(possible, np.loadtxt(TABLE, dtype=int, usecols=0))))


def likeliest_task(text: str) -> str | None:
    """By naive Bayes over the words of the play's labels; none if it has none of them."""
    counts = {task: Counter(_words(" ".join((task, *its)))) for task, its in TRAINING.items()}
    if not (known := [word for word in _words(text) if any(word in c for c in counts.values())]):
        return None

    def likelihood(task: str) -> float:
        return sum(log((counts[task][word] + SMOOTHING) / counts[task].total()) for word in known)

    return max(counts, key=likelihood)


def _words(text: str) -> list[str]:
    return [word.removesuffix("s") for word in re.findall("[a-z]+", text.lower())]


def _count_possible(now: Condition, tasks: Sequence[str]) -> int:
    count = 0
    for task in tasks:
        if after := dict(possible_tasks(now)).get(task):
            now, count = after, count + 1
    return count
