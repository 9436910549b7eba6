"""Batches of expert windows: first those whose goal is a sentence, then those with none."""

import logging
from collections.abc import Sequence
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dreamformer.data.windows import Integers, NoWindows, Spans, read_windows
from dreamformer.interfaces.algorithm import Batch
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.nn.noise import Shard
from dreamformer_plugins.actor.anchors import anchors
from dreamformer_plugins.actor.config import ActorConfig
from dreamformer_schemas.data import ACTION, Subset

LONGEST_USUAL_LABEL = 64  # frames
USUAL_FRAMES, LEAST_DEVIATION = 1024, 0.01
log = logging.getLogger(__name__)


class Demonstrations:
    """A batch has one context length c, and T = c + H frames in each of its B rows.

    Each field (B, T, ..), and action (B, T - 1, A): the context, the window and its padding.
    chunks (B, H - 1, K, A) and chunk_mask (B, H - 1, K): the K actions after each of its states.
    origin (B, 1, ..), if asked for: the first field at the start of the label.
    length (B,): the frames of the window that are real.
    sentence (B, language width) and has_sentence (B,).
    meaning (B,): a number for the sentence's task, or for its text where no task is given.
    anchor (B, goal): a fixed point for that meaning.
    usual_actions (B, 2, A): the mean and the deviation of the play's actions, in every row.
    aligned (B,): whether the window shows the end of what its sentence describes.
    """

    def __init__(
        self,
        config: ActorConfig,
        data: DataSource,
        subset: Subset,
        language: LanguageEncoder,
        fields: Sequence[str],
        context: int = 0,
        short_context_share: float = 0,
        origins: bool = False,
    ) -> None:
        self.config, self.data, self.fields, self.origins = config, data, fields, origins
        self.episodes = Spans.of_episodes(data.index, subset)
        self.labels, texts = Spans.of_labels(data.index, subset, config.label_trim)
        if not texts:
            raise NoWindows(
                f"The {subset} data has no labels, and an agent needs sentences. `dreamformer data "
                "info` shows what was found."
            )
        # Labels at the very start of short episodes leave room for less context.
        fitting = (c for c in range(context, -1, -1) if self.labels.count(2, c))
        if (longest := next(fitting, None)) is None:
            raise NoWindows(f"No {subset} label has two frames, so none shows an action's effect.")
        self.context, self.short_context_share = longest, short_context_share
        if unusable := self.labels.unusable(0 if short_context_share else longest, 2):
            log.warning(
                "%d of the %d %s labels cannot be used: they have fewer than two frames after "
                "their context.",
                *(unusable, len(texts), subset),
            )
        # A long label keeps the share of aligned windows that CALVIN's longest has.
        windows = self.labels.stops - self.labels.starts - config.shortest_window + 1
        usual = max(LONGEST_USUAL_LABEL - config.shortest_window + 1, config.contrastive_starts)
        self.endings = config.contrastive_starts * np.maximum(1, windows / usual)
        sentences, self.sentence_of = np.unique(texts, return_inverse=True)
        tasks = {label.text: label.task or label.text for label in data.index.labels}
        self.meanings = np.unique([tasks[text] for text in sentences], return_inverse=True)[1]
        self.by_meaning = np.argsort(self.meanings[self.sentence_of], kind="stable")
        self.bounds = np.r_[0, np.bincount(self.meanings[self.sentence_of]).cumsum()]
        self.embeddings = language.embed(sentences.tolist()).numpy()
        self.anchors = anchors(self.embeddings, self.meanings, config.goal_size)

    @cached_property
    def usual(self) -> NDArray[Any]:
        """(1, 2, A). It waits for the first batch, before which a cache may not be filled."""
        _, frames = self.episodes.draw(np.random.default_rng(0), USUAL_FRAMES, 2)
        actions = read_windows(self.data, frames, 1, [ACTION])[ACTION]
        return np.stack([actions.mean(0), actions.std(0).clip(LEAST_DEVIATION)], axis=1)

    def __call__(self, rng: np.random.Generator, shard: Shard) -> Batch:
        config, size = self.config, self.config.batch_size
        shortest, context = config.shortest_window, self.context
        if context and rng.random() < self.short_context_share:
            context = int(rng.integers(context))
        spoken = ceil(size * config.language_share)
        labels, label_starts = self.labels.draw(rng, spoken, shortest, context, 2)
        episodes, play_starts = self.episodes.draw(rng, size - spoken, shortest, context, 2)
        starts = np.concatenate([label_starts, play_starts])
        room = np.concatenate([self.labels.stops[labels], self.episodes.stops[episodes]]) - starts
        least, most = np.minimum(room, shortest), np.minimum(room, config.horizon)
        lengths = rng.integers(least, most, endpoint=True)
        has_sentence = np.arange(size) < spoken
        sentences = np.pad(self.sentence_of[self._worded_by(labels, rng)], (0, size - spoken))

        arrays = read_windows(
            self.data,
            starts[shard.rows] - context,
            context + config.horizon,
            (*self.fields, ACTION),
            context + lengths[shard.rows],
        )
        arrays[ACTION] = arrays[ACTION][:, :-1]
        ahead = self._chunks(
            arrays[ACTION][:, context:], *(x[shard.rows] for x in (starts, lengths, room))
        )
        arrays["chunks"], arrays["chunk_mask"] = ahead
        if self.origins:
            begun = np.r_[self.labels.starts[labels], play_starts][shard.rows, None]
            arrays["origin"] = self.data.take(begun, self.fields[0])
        arrays["length"] = lengths[shard.rows]
        arrays["has_sentence"] = has_sentence[shard.rows]
        aligned = np.pad(room[:spoken] - shortest < self.endings[labels], (0, size - spoken))
        arrays["aligned"] = aligned[shard.rows]
        arrays["sentence"] = self.embeddings[sentences[shard.rows]]
        arrays["meaning"] = self.meanings[sentences[shard.rows]]
        arrays["anchor"] = self.anchors[arrays["meaning"]]
        arrays["usual_actions"] = self.usual.repeat(len(arrays["length"]), axis=0)
        return {name: torch.from_numpy(values) for name, values in arrays.items()}

    def _worded_by(self, labels: Integers, rng: np.random.Generator) -> Integers:
        if not self.config.swap_sentences:
            return labels
        meanings = self.meanings[self.sentence_of[labels]]
        places = rng.integers(self.bounds[meanings], self.bounds[meanings + 1])
        return np.asarray(self.by_meaning[places])

    def _chunks(
        self, actions: NDArray[Any], starts: Integers, lengths: Integers, room: Integers
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """A chunk may reach past its window, but not past its label or episode."""
        steps, chunk = self.config.horizon - 1, self.config.head.chunk
        if chunk > 1:
            reach = np.minimum(room, steps + chunk)
            actions = read_windows(self.data, starts, steps + chunk, [ACTION], reach)[ACTION]
        states = np.arange(steps)[:, None]
        times = states + np.arange(chunk)
        mask = (states < lengths[:, None, None] - 1) & (times < room[:, None, None] - 1)
        return actions[:, times], mask
