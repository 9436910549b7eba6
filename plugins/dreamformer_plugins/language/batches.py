"""Many sentences through a model, which can take minutes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from dreamformer.runtime.progress import progress

BATCH = 64
MANY = 16 * BATCH


def in_batches(sentences: Sequence[str], encode: Callable[[list[str]], Tensor]) -> Tensor:
    """`encode` gives a row for each sentence. A batch's are alike in length, to spare padding."""
    order = torch.tensor([len(sentence) for sentence in sentences]).argsort(stable=True)
    batches = []
    with progress("Embedding sentences", len(order), visible=len(order) > MANY) as report:
        for first in range(0, len(order), BATCH):
            batches.append(encode([sentences[row] for row in order[first : first + BATCH]]))
            report(first + len(batches[-1]))
    return torch.cat(batches)[order.argsort()]
