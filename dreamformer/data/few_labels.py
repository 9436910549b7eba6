"""All the play with only some of its labels."""

from collections import Counter

import numpy as np

from dreamformer.data.layout import episode_of
from dreamformer.data.restated import Restated
from dreamformer.interfaces.data_source import DataSource


class FewLabels(Restated):
    """Held-out labels all stay. Under one seed, a smaller subset lies inside a larger one."""

    def __init__(self, source: DataSource, per_task: int, seed: int) -> None:
        index, kept = source.index, []
        counts: Counter[str] = Counter()
        for number in np.random.default_rng(seed).permutation(len(index.labels)).tolist():
            label = index.labels[number]
            if index.episodes[episode_of(index, label.start, label.stop)].subset == "training":
                counts[task := label.task or label.text] += 1
                if counts[task] > per_task:
                    continue
            kept.append(number)
        super().__init__(source, labels=tuple(index.labels[number] for number in sorted(kept)))
