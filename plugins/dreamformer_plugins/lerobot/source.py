"""A LeRobot data set, read where it lies."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dreamformer.data.identity import content_hash
from dreamformer.data.layout import episode_of, shifted
from dreamformer.interfaces.data_source import DataSource, Frames, fields_of
from dreamformer_plugins.lerobot.config import INFO, LeRobotFormatConfig, is_on_hub
from dreamformer_plugins.lerobot.episodes import Tables, held_out
from dreamformer_plugins.lerobot.features import Features, field_name
from dreamformer_plugins.lerobot.files import sketch
from dreamformer_plugins.lerobot.hub import download
from dreamformer_plugins.lerobot.metadata import Metadata
from dreamformer_plugins.lerobot.rows import Rows
from dreamformer_plugins.lerobot.video import Ticks
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataIndex, Episode, Label, Origin, Size, Subset
from dreamformer_schemas.store import UNREADABLE, Finding


class LeRobotSource(DataSource):
    """The episodes in the order of their `episode_index`."""

    needs_import = True
    states_kinds = False

    def __init__(self, config: LeRobotFormatConfig, path: Path) -> None:
        path = download(path) if is_on_hub(path) else path
        self.root = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
        metadata = Metadata.read(self.root)
        self.frame_rate = metadata.info.fps
        self._rows: list[Rows | UserError] = []
        self._noted: list[Finding] = []
        episodes, labels = self._read_tables(metadata, config.validation)
        first = next((rows for rows in self._rows if isinstance(rows, Rows)), None)
        self._features = Features(metadata, (first or self._of(0)).columns(), config.action_field)
        self._clips = {key: metadata.clips(key) for key in self._features.videos}
        absent = [k for k, clips in self._clips.items() if not any(c.path.exists() for c in clips)]
        if self._features.images or len(absent) < len(self._clips):
            for key in absent:
                reason = f"it has no files, such as {self._clips.pop(key)[0].path}"
                self._features.left_out[key] = reason
        for key, reason in self._features.left_out.items():
            self._note("warning", "left-out", f"{key} of {self.root} is left out: {reason}.")
        cameras = [*self._clips, *self._features.images]
        self._keys = {field_name(key): key for key in (*cameras, *self._features.vectors)}
        spec = self._features.spec({key: self._size(key) for key in cameras})
        self.index = DataIndex(spec=spec, origin=Origin(), episodes=episodes, labels=labels)

    @cached_property
    def findings(self) -> Sequence[Finding]:  # type: ignore[override]
        """Every video's frames are counted, which is quick beside decoding them."""
        found = list(self._noted)
        for number, rows in enumerate(self._rows):
            if isinstance(rows, UserError):
                found.append(_unreadable(rows, number, None))
                continue
            for key in self._clips:
                try:
                    self._ticks(key, number)
                except UserError as error:
                    found.append(_unreadable(error, number, field_name(key)))
        return found

    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        (frames,) = self.stream(start, stop, fields, stop - start)
        return frames

    def stream(self, start: int, stop: int, fields: Sequence[str], step: int) -> Iterator[Frames]:
        number = episode_of(self.index, start, stop)
        start, stop = (frame - self.index.episodes[number].start for frame in (start, stop))
        spec, layout = self.index.spec, fields_of(self.index.spec)
        vectors = self._vectors(number, start, stop, [f for f in fields if f not in spec.cameras])
        cameras = {f: self._pictures(f, number, start, stop) for f in fields if f in spec.cameras}
        for first in range(0, stop - start, step):
            count = min(step, stop - start - first)
            frames = {name: values[first : first + count] for name, values in vectors.items()}
            for name, pictures in cameras.items():
                frames[name] = layout[name].empty(count)
                for row in range(count):
                    frames[name][row] = next(pictures)
            yield {name: frames[name] for name in fields}

    def fingerprint(self) -> str:
        return self._fingerprint

    def describe(self, start: int, stop: int) -> str:
        number = episode_of(self.index, start, stop)
        first = self.index.episodes[number].start
        return f"frames {start - first}-{stop - first - 1} of episode {number}"

    @cached_property
    def _fingerprint(self) -> str:
        """Of the index, every number, and the size and ends of each file of pictures."""
        hasher = hashlib.sha256(repr(self.frame_rate).encode())
        files = [clip.path for clips in self._clips.values() for clip in clips]
        for number, episode in enumerate(self.index.episodes):
            with suppress(UserError):
                files.append(self._of(number).path)
                names = [*self.index.spec.vectors, ACTION]
                for values in self.read(episode.start, episode.stop, names).values():
                    hasher.update(values.tobytes())
        seconds = [clip.seconds for clips in self._clips.values() for clip in clips]
        sketches = [sketch(path) for path in dict.fromkeys(files)]
        return content_hash(self.index, [hasher.hexdigest(), seconds, sketches])

    def _read_tables(
        self, metadata: Metadata, share: float | None
    ) -> tuple[tuple[Episode, ...], tuple[Label, ...]]:
        tables, validation = Tables(metadata), held_out(metadata, share)
        episodes: list[Episode] = []
        labels: list[Label] = []
        for listing in metadata.episodes:
            start = episodes[-1].stop if episodes else 0
            subset: Subset = "validation" if listing.episode_index in validation else "training"
            episodes.append(Episode(start=start, stop=start + listing.length, subset=subset))
            try:
                rows, own = tables.locate(listing)
                self._rows.append(rows)
                labels += shifted(own, start)
            except UserError as error:
                self._rows.append(error)
        if blank := [n for n, text in metadata.sentences.items() if not text.strip()]:
            message = f"Task {blank[0]} of {metadata.sentence_file} is blank, so it labels nothing."
            self._note("warning", "absent-labels", message)
        expected = max(metadata.info.total_episodes, len(tables.found))
        if expected > len(episodes):
            message = (
                f"{metadata.episode_list} lists {len(episodes):,} episodes, but the tables or "
                f"{self.root / INFO} have {expected:,}."
            )
            remedy = "Finish the download, or if you removed episodes, mend total_episodes."
            # People take episodes out of version 2 by hand; in version 3 a file is lacking.
            if metadata.joined and metadata.info.total_episodes > len(episodes):
                self._note("fault", "absent-episodes", f"{message} {remedy}")
            else:
                self._note("warning", "absent-episodes", f"{message} The others are left out.")
        return tuple(episodes), tuple(labels)

    def _of(self, number: int) -> Rows:
        if isinstance(rows := self._rows[number], UserError):
            raise UserError(str(rows))
        return rows

    def _size(self, key: str) -> Size:
        """As the files have it: the declared shape may be channels first, or stale."""
        for number in range(len(self._rows)):
            with suppress(UserError):
                if key in self._clips:
                    return self._clips[key][number].size()
                return self._of(number).size(key, self.root)
        return self._features.declared_size(key)

    def _vectors(self, number: int, start: int, stop: int, fields: Sequence[str]) -> Frames:
        keys = {f: self._features.action if f == ACTION else (self._keys[f],) for f in fields}
        widths = {key: self._features.widths[key] for each in keys.values() for key in each}
        columns = self._of(number).part(start, stop).numbers(widths)
        return {name: np.hstack([columns[key] for key in each]) for name, each in keys.items()}

    def _pictures(self, name: str, number: int, start: int, stop: int) -> Iterator[NDArray[Any]]:
        key, size = self._keys[name], self.index.spec.cameras[name]
        if key in self._clips:
            return self._clips[key][number].pictures(self._ticks(key, number)[start:stop], size)
        return self._of(number).part(start, stop).pictures(key, size, self.root)

    def _ticks(self, key: str, number: int) -> Ticks:
        rows = self._of(number)
        return self._clips[key][number].ticks(
            lambda: rows.numbers({"timestamp": 1})["timestamp"][:, 0]
        )

    def _note(self, severity: Literal["fault", "warning"], kind: str, message: str) -> None:
        self._noted.append(Finding(severity=severity, kind=kind, message=message))


def _unreadable(error: UserError, episode: int, field: str | None) -> Finding:
    return Finding(
        severity="fault", kind=UNREADABLE, message=str(error), episode=episode, field=field
    )
