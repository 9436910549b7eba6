"""The sentence that each frame shows."""

import numpy as np

from dreamformer.data.windows import Integers
from dreamformer_schemas.data import DataIndex

UNLABELLED = -1


def sentences_by_frame(index: DataIndex) -> tuple[list[str], Integers]:
    """The distinct sentences, and the number of each frame's. Of two labels, the later counts."""
    numbers: dict[str, int] = {}
    frames = np.full(index.frames, UNLABELLED, np.int64)
    for label in sorted(index.labels, key=lambda label: label.start):
        frames[label.start : label.stop] = numbers.setdefault(label.text, len(numbers))
    return list(numbers), frames
