"""Pairs of frames, and what the labels or the reward column say happened between them."""

import numpy as np
import torch
from numpy.typing import NDArray

from dreamformer.data.latents import CODE
from dreamformer.data.layout import failures_in
from dreamformer.data.windows import Integers, NoWindows, Spans
from dreamformer.interfaces.algorithm import Batch
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.nn.noise import Shard
from dreamformer_plugins.judge.reward_column import read_rewards
from dreamformer_schemas.data import Subset

RIVALS = 32  # other sentences against which each pair is judged
ENDING = 0.05  # the last share of a label that shows its task done; two frames at least
ENDS_LOOKED_AT = 6  # labels that end inside one pair
SHARES = 0.3, 0.35, 0.35  # of pairs that end at a label's ending, inside a label, and anywhere
FAILED = 0.2  # the share of pairs that is taken from a policy's failures, if the data has any


class Pairs:
    """A batch has `CODE` (B, 2, ..), each pair's `own` sentence, and RIVALS `rivals` for all.

    done and nearness (B, 1 + RIVALS) are the targets, and `known` is false where the data cannot
    say: shortly before a label's ending, and where a label of that task ends inside the pair.
    No frame of a failure shows its own sentence done.
    """

    def __init__(
        self, data: DataSource, subset: Subset, language: LanguageEncoder, size: int
    ) -> None:
        self.data, self.size = data, size
        self.episodes = Spans.of_episodes(data.index, subset)
        self.labels, texts = Spans.of_labels(data.index, subset)
        if not self.labels.count(2):
            raise NoWindows(
                f"The {subset} data has no label of two frames, and a judge needs some."
            )
        failures = failures_in(data.index, subset)
        spans = [(each.start, each.stop) for each in failures]
        self.failed = np.array(spans, np.int64).reshape(-1, 2)
        every = texts + [each.text for each in failures]
        sentences, self.sentence_of = np.unique(every, return_inverse=True)
        self.embeddings = language.embed(sentences.tolist()).numpy()
        tasks = {label.text: label.task or label.text for label in data.index.labels}
        self.meanings = np.unique([tasks[text] for text in texts], return_inverse=True)[1]
        self.lengths = self.labels.stops - self.labels.starts
        self.usual = float(np.median(self.lengths))
        self.endings = (
            np.maximum(ENDING * self.lengths, 2).astype(np.int64).clip(max=self.lengths - 1)
        )
        self.by_end = np.argsort(self.labels.stops)
        self.rewards = read_rewards(data, self.episodes, self.labels)

    def __call__(self, rng: np.random.Generator, shard: Shard) -> Batch:
        own = rng.choice(np.flatnonzero(self.lengths > 1), self.size)
        first, last, labelled = self._frames(rng, own)
        told = np.c_[own, np.tile(rng.integers(len(self.lengths), size=RIVALS), (self.size, 1))]
        same = labelled[:, None] & (self.meanings[told] == self.meanings[own, None])
        left = (self.labels.stops[own] - self.endings[own] - last).clip(min=0)[:, None]
        done, nearness = same & (left == 0), same * np.exp(-2 * left / self.usual)
        unsure = (left > 0) & (left <= self.endings[own, None] // 2)
        known = np.where(same, ~unsure, ~self._ends_inside(first, last, self.meanings[told]))
        if self.rewards:
            earned, prospect, enough = self.rewards
            done, nearness = same & (earned[last, None] >= enough), same * prospect[last, None]
            known = same | (known & (len(self.embeddings) > 1))
        if len(self.failed) and not self.rewards:  # a reward column already tells of failures
            rows = np.flatnonzero(rng.random(self.size) < FAILED)
            chosen = rng.integers(len(self.failed), size=len(rows))
            starts, stops = self.failed[chosen].T
            first[rows], last[rows] = starts, rng.integers(starts, stops)
            own[rows] = len(self.lengths) + chosen
            done[rows], nearness[rows] = False, 0
            known[rows] = np.arange(1 + RIVALS) == 0  # a failure may do another task by accident
        arrays = {"done": done, "nearness": nearness.astype(np.float32), "known": known}
        arrays = {name: values[shard.rows] for name, values in arrays.items()}
        arrays[CODE] = self.data.take(np.c_[first, last][shard.rows], CODE)
        arrays["own"] = self.embeddings[self.sentence_of[own[shard.rows]]]
        arrays["rivals"] = self.embeddings[self.sentence_of[told[0, 1:]]]
        return {name: torch.from_numpy(values) for name, values in arrays.items()}

    def _frames(
        self, rng: np.random.Generator, own: Integers
    ) -> tuple[Integers, Integers, NDArray[np.bool_]]:
        """Each pair's first and last frame, and whether it begins with its own label."""
        starts, stops = self.labels.starts[own], self.labels.stops[own]
        kind = rng.choice(3, self.size, p=SHARES)
        inside = rng.integers(np.where(kind == 0, stops - self.endings[own], starts), stops)
        episodes, anywhere = self.episodes.draw(rng, self.size, 1)
        later = anywhere + rng.exponential(2 * self.usual, self.size).astype(np.int64)
        later = later.clip(max=self.episodes.stops[episodes] - 1)
        # With one task and a reward, any frame of any episode tells how near that task is.
        rewarded = bool(self.rewards) and not self.meanings.any()
        labelled = kind < 2
        first = np.where(labelled, starts, anywhere)
        # It then says so whatever the first frame was, from which an episode is learnt by heart.
        first = rng.permutation(first) if rewarded else first
        return first, np.where(labelled, inside, later), labelled | rewarded

    def _ends_inside(self, first: Integers, last: Integers, told: Integers) -> NDArray[np.bool_]:
        stops, count = self.labels.stops[self.by_end], len(self.by_end)
        following = np.searchsorted(stops, first, "right")[:, None] + np.arange(ENDS_LOOKED_AT)
        labels = self.by_end[following.clip(max=count - 1)]
        ending = self.labels.stops[labels] - 2 * self.endings[labels]
        inside = (following < count) & (ending <= last[:, None])
        return np.asarray(
            (inside[:, None] & (self.meanings[labels][:, None] == told[..., None])).any(2)
        )
