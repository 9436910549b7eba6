"""The batches on which a world model's parts learn."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from dreamformer.data.latents import CODE
from dreamformer.data.windows import REAL, Integers, NoWindows, Spans, read_windows
from dreamformer.interfaces.algorithm import Batch, Sampler
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.nn.noise import Shard
from dreamformer_plugins.world_model.sentences import UNLABELLED
from dreamformer_schemas.data import ACTION, Subset

TEXT, HAS_TEXT = "sentence/tokens", "sentence/given"  # no field of the data can have these names


def windows(
    data: DataSource, subset: Subset, size: int, length: int, fields: Sequence[str]
) -> Sampler:
    episodes = _episodes(data, subset, length, "wm.sequence_length")

    def sample(rng: np.random.Generator, shard: Shard) -> Batch:
        starts, lengths = (each[shard.rows] for each in episodes.cover(rng, size, length))
        frames = read_windows(data, starts, length, fields, lengths)
        return _tensors(frames | _real(episodes, lengths, length))

    return sample


def unrelated_frames(
    data: DataSource, subset: Subset, size: int, count: int, fields: Sequence[str]
) -> Sampler:
    episodes = _episodes(data, subset, 1, "a picture")

    def sample(rng: np.random.Generator, shard: Shard) -> Batch:
        starts = episodes.draw(rng, size * count, 1)[1].reshape(size, count)[shard.rows]
        frames = read_windows(data, starts.flatten(), 1, fields)
        return _tensors({k: v.reshape(*starts.shape, *v.shape[2:]) for k, v in frames.items()})

    return sample


def strided_clips(
    data: DataSource,
    subset: Subset,
    size: int,
    length: int,
    strides: Sequence[int],
    fields: Sequence[str],
) -> Sampler:
    span = (length - 1) * max(strides) + 1
    episodes = _episodes(data, subset, span, "the longest of decoder.frames at decoder.strides")

    def sample(rng: np.random.Generator, shard: Shard) -> Batch:
        starts, lengths = episodes.cover(rng, size, span)
        steps = rng.choice(strides, (size, 1)) * np.arange(length)
        # A short episode ends in a still of its last frame, which is as true to its tokens.
        times = (starts[:, None] + np.minimum(steps, lengths[:, None] - 1))[shard.rows]
        frames = read_windows(data, times.flatten(), 1, fields)
        return _tensors({k: v.reshape(*times.shape, *v.shape[2:]) for k, v in frames.items()})

    return sample


def prompted_clips(
    data: DataSource,
    subset: Subset,
    size: int,
    length: int,
    labelled_share: float,
    sentences: tuple[NDArray[np.float16], Integers],
) -> Sampler:
    """`sentences` has the tokens of each, then zeros for none; and the number of each frame's."""
    (tokens, numbers), episodes = sentences, _episodes(data, subset, length, "wm.sequence_length")
    anywhere, sizes = episodes.covering(length)
    everywhere, labelled = np.arange(len(anywhere)), np.flatnonzero(numbers[anywhere] != UNLABELLED)
    pools = labelled if len(labelled) else everywhere, everywhere

    def sample(rng: np.random.Generator, shard: Shard) -> Batch:
        chosen = np.where(rng.random(size) < labelled_share, *(rng.choice(p, size) for p in pools))
        starts, lengths = anywhere[chosen[shard.rows]], sizes[chosen[shard.rows]]
        frames = read_windows(data, starts, length, [CODE, ACTION], lengths)
        shown = numbers[starts[:, None] + np.minimum(np.arange(length), lengths[:, None] - 1)]
        frames |= {TEXT: tokens[shown], HAS_TEXT: shown != UNLABELLED}
        return _tensors(frames | _real(episodes, lengths, length))

    return sample


def _episodes(data: DataSource, subset: Subset, length: int, setting: str) -> Spans:
    """Short episodes are padded. If all were, the last positions would never be trained."""
    episodes = Spans.of_episodes(data.index, subset)
    if not episodes.count(length if subset == "training" else 1):
        raise NoWindows(
            f"No {subset} episode has {setting} = {length} frames. Lower it, or use data with "
            "longer episodes."
        )
    return episodes


def _real(episodes: Spans, lengths: Integers, length: int) -> Frames:
    """Data that never needs padding has no mask, which is faster."""
    if (episodes.stops - episodes.starts).min() >= length:
        return {}
    return {REAL: np.arange(length) < lengths[:, None]}


def _tensors(frames: Frames) -> Batch:
    return {name: torch.from_numpy(values) for name, values in frames.items()}
