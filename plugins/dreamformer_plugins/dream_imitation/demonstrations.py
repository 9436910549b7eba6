"""Batches of expert windows: first those whose goal is a sentence, then those with none."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import torch
from torch import Tensor

from dreamformer.data.windows import NoWindows, Spans
from dreamformer.interfaces.algorithm import Batch
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.nn.noise import Shard
from dreamformer_plugins.dream_imitation.config import GoalsConfig
from dreamformer_schemas.data import ACTION, Subset


class Demonstrations:
    """A batch has one context length c, and T = c + H frames in each of its B rows.

    Each field (B, T, ..), and action (B, T - 1, A): the context, the window and its padding.
    length (B,): the frames of the window that are real.
    sentence (B, language width) and has_sentence (B,).
    meaning (B,): a number for the sentence's task, or for its text where no task is given.
    aligned (B,): whether the window shows the end of what its sentence describes.
    """

    def __init__(
        self,
        config: GoalsConfig,
        data: DataSource,
        subset: Subset,
        language: LanguageEncoder,
        fields: Sequence[str],
        context: int = 0,
        short_context_share: float = 0,
    ) -> None:
        self.config, self.data, self.fields = config, data, fields
        self.context, self.short_context_share = context, short_context_share
        self.episodes = Spans.of_episodes(data.index, subset)
        trim = config.label_trim
        self.labels, texts = Spans.of_labels(data.index, subset, trim)
        if not texts:
            raise NoWindows(
                f"The {subset} data has no labels, and an agent needs sentences. `dreamformer data "
                "info` shows what was found."
            )
        if not self.labels.count(config.shortest_window, context):
            before = f" with agent.context = {context} more before them" if context else ""
            after = f", and agent.label_trim = {trim} to spare" if trim else ""
            raise NoWindows(
                f"No {subset} label has agent.shortest_window = {config.shortest_window} frames"
                f"{before}{after}. Ask for fewer."
            )
        sentences, self.sentence_of = np.unique(texts, return_inverse=True)
        tasks = {label.text: label.task or label.text for label in data.index.labels}
        self.meanings = np.unique([tasks[text] for text in sentences], return_inverse=True)[1]
        self.embeddings = language.embed(sentences.tolist()).numpy()

    def __call__(self, rng: np.random.Generator, shard: Shard) -> Batch:
        config, size = self.config, self.config.batch_size
        shortest, context = config.shortest_window, self.context
        if context and rng.random() < self.short_context_share:
            context = int(rng.integers(context))
        spoken = ceil(size * config.language_share)
        labels, label_starts = self.labels.draw(rng, spoken, shortest, context)
        episodes, play_starts = self.episodes.draw(rng, size - spoken, shortest, context)
        starts = np.concatenate([label_starts, play_starts])
        room = np.concatenate([self.labels.stops[labels], self.episodes.stops[episodes]]) - starts
        lengths = rng.integers(shortest, np.minimum(room, config.horizon), endpoint=True)
        has_sentence = np.arange(size) < spoken
        sentences = np.pad(self.sentence_of[labels], (0, size - spoken))

        rows = zip(starts[shard.rows].tolist(), lengths[shard.rows].tolist(), strict=True)
        windows = [self._padded(start, length, context) for start, length in rows]
        arrays = {name: np.stack([window[name] for window in windows]) for name in windows[0]}
        arrays["length"] = lengths[shard.rows]
        arrays["has_sentence"] = has_sentence[shard.rows]
        aligned = has_sentence & (room - shortest < config.contrastive_starts)
        arrays["aligned"] = aligned[shard.rows]
        arrays["sentence"] = self.embeddings[sentences[shard.rows]]
        arrays["meaning"] = self.meanings[sentences[shard.rows]]
        return {name: torch.from_numpy(values) for name, values in arrays.items()}

    def _padded(self, start: int, length: int, context: int) -> Frames:
        """After its last frame a window stands still: no motion, and the gripper as it was."""
        frames = self.data.read(start - context, start + length, (*self.fields, ACTION))
        frames[ACTION] = actions = frames[ACTION][:-1]
        if missing := self.config.horizon - length:
            binary = list(self.data.index.spec.binary_actions)
            last = {name: frames[name][-1:] for name in self.fields}
            last[ACTION] = np.zeros_like(actions[-1:])
            last[ACTION][0, binary] = actions[-1, binary]
            for name, values in last.items():
                frames[name] = np.concatenate([frames[name], values.repeat(missing, axis=0)])
        return frames


def mean_of_real_steps(errors: Tensor, batch: Batch) -> Tensor:
    """The mean of (B, H - 1) values, one for each of a window's actions, without the padding."""
    real = torch.arange(errors.shape[1], device=errors.device) < batch["length"][:, None] - 1
    return ((errors * real).sum(1) / real.sum(1)).mean()
