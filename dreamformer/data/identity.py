"""Telling data sets apart by their content."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.interfaces.data_source import DataSource, Frames, fields_of
from dreamformer_schemas.data import DataIndex, Episode

SAMPLED_FRAMES = 256


def content_hash(index: DataIndex, frames: Any) -> str:
    """A hash of an index and of what stands for its frames.

    Defaults are left out, so that a field added to the schema changes no fingerprint.
    """
    index = index.model_copy(update={"spec": index.spec.essence()})
    content = [index.model_dump(mode="json", exclude_defaults=True), frames]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def frame_hashes(frames: Frames) -> NDArray[np.uint64]:
    """(T,): a hash of each frame's fields. None is 0."""
    hashes = []
    for rows in zip(*frames.values(), strict=True):
        hasher = hashlib.sha256()
        for row in rows:
            hasher.update(row.data)
        hashes.append(int.from_bytes(hasher.digest()[:8]) or 1)
    return np.array(hashes, np.uint64)


def sample_hash(
    source: DataSource, episodes: Sequence[Episode], count: int = SAMPLED_FRAMES
) -> str:
    """A hash of `count` frames spread evenly over these episodes, or of all if they are fewer."""
    names = sorted(fields_of(source.index.spec))
    ends = np.cumsum([episode.stop - episode.start for episode in episodes]).tolist()
    hasher = hashlib.sha256()
    for place in sorted({step * (ends[-1] - 1) // (count - 1) for step in range(count)}):
        number = int(np.searchsorted(ends, place, side="right"))
        frame = episodes[number].stop - (ends[number] - place)
        values = source.read(frame, frame + 1, names)
        for name in names:
            hasher.update(values[name].tobytes())
    return hasher.hexdigest()
