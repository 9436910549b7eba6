"""Taking a sentence for the nearest task that was taught. Not in the paper.

Unfamiliar words put a goal between those of the tasks, where the actor has learnt nothing.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from dreamformer_plugins.actor.anchors import task_means
from dreamformer_plugins.actor.demonstrations import Demonstrations

MOST_TASKS = 1024  # beyond that, the goals lie close enough together


class KnownTasks(nn.Module):
    sentences: Tensor  # (tasks, language width): the mean embedding of each

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("sentences", torch.zeros(0, width))
        self.register_load_state_dict_pre_hook(_make_room)  # type: ignore[no-untyped-call]

    def learn(self, taught: Demonstrations) -> None:
        if len(taught.anchors) <= MOST_TASKS:
            means = task_means(taught.embeddings, taught.meanings)
            self.sentences = torch.from_numpy(means).to(self.sentences)

    def nearest(self, sentences: Tensor, goal: Callable[[Tensor], Tensor]) -> Tensor:
        """For embeddings (B, width), those of the tasks whose goals are nearest to theirs."""
        if not len(self.sentences):
            return sentences
        return self.sentences[torch.cdist(goal(sentences), goal(self.sentences)).argmin(1)]


def _make_room(tasks: KnownTasks, weights: dict[str, Tensor], prefix: str, *rest: Any) -> None:
    if (saved := weights.get(f"{prefix}sentences")) is not None:
        tasks.sentences = tasks.sentences.new_empty(len(saved), tasks.sentences.shape[1])
