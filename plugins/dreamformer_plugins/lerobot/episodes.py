"""Each episode's rows and sentences, and the episodes that are held out."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dreamformer_plugins.lerobot.files import reading
from dreamformer_plugins.lerobot.metadata import Listing, Metadata
from dreamformer_plugins.lerobot.rows import Rows
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Label

USUAL_VALIDATION = 0.1
HELD_OUT_SPLITS = ("val", "valid", "validation", "eval", "test")
NAMED_TASK = re.compile(r"([a-z0-9]+(?:_[a-z0-9]+)+): +(\S.*)")  # as in conversions of CALVIN


@dataclass(frozen=True)
class Found:
    rows: Rows
    tasks: list[tuple[int, int, int]] | None  # the start, stop and task_index of each run
    ordered: bool


class Tables:
    """Where the rows really are: converted and merged data sets may name the wrong file."""

    def __init__(self, metadata: Metadata) -> None:
        self.metadata = metadata
        self.found: dict[int, list[Found]] = defaultdict(list)
        self.errors: dict[Path, UserError] = {}
        sentences = [text for text in metadata.sentences.values() if text.strip()]
        self.named_tasks = all(map(NAMED_TASK.fullmatch, sentences))
        named = {metadata.table(episode) for episode in metadata.episodes}
        for path in sorted(named | set(metadata.root.glob("data/*/[!.]*.parquet"))):
            try:
                for number, found in _episodes_in(path):
                    self.found[number].append(found)
            except UserError as error:
                self.errors[path] = error

    def locate(self, episode: Listing) -> tuple[Rows, list[Label]]:
        """Its labels count frames from its own start."""
        number, named = episode.episode_index, self.metadata.table(episode)
        places = self.found.get(number, [])
        places = [found for found in places if found.rows.path == named] or places
        if not places and named in self.errors:
            raise self.errors[named]
        with reading(places[0].rows.path if places else named):
            rows = sum(found.rows.stop - found.rows.start for found in places)
            if rows != episode.length:
                raise ValueError(
                    f"it has {rows:,} rows of episode {number}, for which "
                    f"{self.metadata.episode_list} gives {episode.length:,}"
                )
            if len(places) > 1 or not places[0].ordered:
                raise ValueError(f"the rows of episode {number} are out of order")
        return places[0].rows, list(self._labels(episode, places[0]))

    def _labels(self, episode: Listing, found: Found) -> Iterator[Label]:
        if found.tasks is None:
            listed = [episode.tasks] if isinstance(episode.tasks, str) else episode.tasks or []
            runs = [(0, episode.length, text) for text in listed[:1]]
        else:
            known = self.metadata.sentences
            with reading(self.metadata.sentence_file):
                for task in {task for *_, task in found.tasks} - set(known):
                    raise ValueError(f"it has no task {task}, which {found.rows.path} uses")
            runs = [(start, stop, known[task]) for start, stop, task in found.tasks]
        for start, stop, text in runs:
            if self.named_tasks and (match := NAMED_TASK.fullmatch(text)):
                yield Label(start=start, stop=stop, text=match[2], task=match[1])
            elif text.strip():
                yield Label(start=start, stop=stop, text=text.strip())


def _episodes_in(path: Path) -> list[tuple[int, Found]]:
    with reading(path), pq.ParquetFile(path) as file:
        wanted = {"episode_index", "frame_index", "task_index"} & set(file.schema_arrow.names)
        table = file.read(sorted(wanted), use_threads=False)
        columns = {name: _integers(table[name], name) for name in wanted}
        episodes = []
        for start, stop, number in _runs(columns["episode_index"]):
            own = {name: values[start:stop] for name, values in columns.items()}
            tasks = _runs(own["task_index"]) if "task_index" in own else None
            ordered = bool((np.diff(own.get("frame_index", [0])) > 0).all())
            episodes.append((number, Found(Rows(path, start, stop), tasks, ordered)))
        return episodes


def _integers(column: Any, name: str) -> NDArray[np.int64]:
    values = column.combine_chunks()
    values = values.flatten() if values.type.num_fields else values
    if values.null_count or len(values) != len(column):
        raise ValueError(f"some rows have no {name}")
    return np.asarray(values.cast("int64").to_numpy())


def _runs(values: NDArray[np.int64]) -> list[tuple[int, int, int]]:
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [(start, stop, int(values[start])) for start, stop in pairwise(edges) if start < stop]


def held_out(metadata: Metadata, share: float | None) -> set[int]:
    """The `episode_index` of each validation episode."""
    numbers = [episode.episode_index for episode in metadata.episodes]
    if share is None and 0 < len(declared := _declared(metadata)) < len(numbers):
        return declared
    share = USUAL_VALIDATION if share is None else share
    if not share or len(numbers) < 2:
        return set()
    # One of each so many, so that recording more episodes moves none into or out of training.
    # Its place varies, so that tasks which take turns are all held out.
    every = round(1 / max(share, 1e-9))
    chosen = {n for n in numbers if n % every == (_scrambled(n // every) - 1) % every}
    return chosen if 0 < len(chosen) < len(numbers) else {numbers[-1]}


def _declared(metadata: Metadata) -> set[int]:
    spans = [
        range(int(match[1]), int(match[2]))
        for name, text in (metadata.info.splits or {}).items()
        if name in HELD_OUT_SPLITS and (match := re.fullmatch(r"(\d{1,9}):(\d{1,9})", str(text)))
    ]
    numbers = (episode.episode_index for episode in metadata.episodes)
    return {number for number in numbers if any(number in span for span in spans)}


def _scrambled(number: int) -> int:
    return number and int.from_bytes(hashlib.sha256(b"%d" % number).digest()[:8])
