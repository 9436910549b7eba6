"""A point in the space of goals for each task. Tasks that are worded alike lie near each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.data.windows import Integers


def task_means(values: NDArray[Any], meanings: Integers) -> NDArray[np.float64]:
    """Sentences (N, width) and the task of each -> (tasks, width)"""
    sums = np.zeros((meanings.max() + 1, values.shape[1]))
    np.add.at(sums, meanings, values)
    return np.asarray(sums / np.bincount(meanings)[:, None])


def anchors(embeddings: NDArray[Any], meanings: Integers, size: int) -> NDArray[np.float32]:
    """Sentences (N, width) and the task of each -> (tasks, size), with a mean square of 1.

    What all the tasks share is taken out, since it is most of an embedding.
    """
    projection = np.random.default_rng(0).standard_normal((embeddings.shape[1], size), np.float32)
    points = task_means(embeddings @ projection, meanings)
    points -= points.mean(0)
    spread = np.sqrt(np.square(points).mean(1, keepdims=True))
    return np.asarray(points / np.where(spread > 0, spread, 1), np.float32)
