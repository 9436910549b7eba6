"""Telling data sets and their settings apart."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dreamformer.data.layout import fields_of
from dreamformer.interfaces.data_source import DataSource
from dreamformer_schemas.data import DataIndex, Episode

SAMPLED_FRAMES = 256


def content_hash(index: DataIndex, frames: Any) -> str:
    """A hash of an index and of what stands for its frames.

    Defaults are left out, so that a field added to the schema changes no fingerprint.
    """
    content = [index.model_dump(mode="json", exclude_defaults=True), frames]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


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


def differences(first: Any, second: Any, key: str = "") -> Iterator[str]:
    """Each key at which two JSON documents differ, with both values."""
    if isinstance(first, dict) and isinstance(second, dict):
        for name in first | second:
            yield from differences(first.get(name), second.get(name), f"{key}.{name}".lstrip("."))
    elif first != second:
        yield f"{key} is {_brief(first)} in the first and {_brief(second)} in the second"


def _brief(value: Any) -> str:
    text = "absent" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 40 else f"{text[:37]}..."
