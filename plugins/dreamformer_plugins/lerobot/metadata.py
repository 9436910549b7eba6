"""The `meta` folder, which lists the features, the episodes and the sentences."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from dreamformer_plugins.lerobot.config import INFO
from dreamformer_plugins.lerobot.files import filled, inside, reading
from dreamformer_plugins.lerobot.video import Clip
from dreamformer_schemas.base import UserError

V2_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
V3_VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"


class Feature(BaseModel):
    model_config = ConfigDict(extra="allow")

    dtype: str
    shape: tuple[NonNegativeInt, ...] = ()
    names: Any = None


class Info(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    fps: PositiveFloat
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: PositiveInt = 1000
    total_episodes: int = 0
    splits: dict[str, Any] | None = None


class Listing(BaseModel):
    """One episode. Version 3 has further columns, which say where its rows and pictures are."""

    model_config = ConfigDict(extra="allow")

    episode_index: NonNegativeInt
    length: int = Field(ge=0, lt=2**40)
    tasks: list[str] | str | None = None


class Sentence(BaseModel):
    task_index: int
    # pandas saves the sentences as the table's index, which has the second name if it has none.
    task: str | None = Field(validation_alias=AliasChoices("task", "__index_level_0__"))


@dataclass(frozen=True)
class Metadata:
    root: Path
    info: Info
    joined: bool  # whether a file holds many episodes, as in version 3
    episodes: list[Listing]
    sentences: dict[int, str]

    @classmethod
    def read(cls, root: Path) -> "Metadata":
        with reading(root / INFO):
            content = json.loads((root / INFO).read_bytes())
            version = str(content["codebase_version"]).strip()
            if version.removeprefix("v")[:2] not in ("2.", "3."):
                raise UserError(
                    f"{root / INFO} has codebase_version {version}, and DreamFormer reads v2.0 to "
                    "v3.0. Convert the data set with LeRobot, or upgrade DreamFormer."
                )
            info = Info.model_validate(content)
        joined = version.removeprefix("v").startswith("3")
        episodes: dict[int, Listing] = {}
        for path in _listings(root, joined):
            with reading(path):
                listed = map(Listing.model_validate, _records(path))
                episodes |= {each.episode_index: each for each in listed if each.length}
        if not episodes:
            raise UserError(f"{path} lists no episode. Record one, or download the file again.")
        with reading(path := _sentence_file(root, joined)):
            rows = map(Sentence.model_validate, _records(path))
            sentences = {row.task_index: row.task or "" for row in rows}
        return cls(root, info, joined, [episodes[n] for n in sorted(episodes)], sentences)

    @property
    def episode_list(self) -> Path:
        return self.root / "meta" / ("episodes" if self.joined else "episodes.jsonl")

    @property
    def sentence_file(self) -> Path:
        return _sentence_file(self.root, self.joined)

    def table(self, episode: Listing) -> Path:
        """The file that is said to hold an episode's rows."""
        return self._path(self.info.data_path, episode, "data")

    def clips(self, camera: str) -> list[Clip]:
        """Where each episode's pictures are."""
        paths = [self._video(camera, episode) for episode in self.episodes]
        lengths = [episode.length for episode in self.episodes]
        if not self.joined:
            return [Clip(path, rows) for path, rows in zip(paths, lengths, strict=True)]
        with reading(self.episode_list):
            ends = [f"videos/{camera}/{end}_timestamp" for end in ("from", "to")]
            spans = [(float(dict(e)[ends[0]]), float(dict(e)[ends[1]])) for e in self.episodes]
            whole = [
                round((stop - start) * self.info.fps) == rows
                for (start, stop), rows in zip(spans, lengths, strict=True)
            ]
        sharing = defaultdict(list)
        for number in sorted(range(len(paths)), key=lambda number: spans[number]):
            sharing[paths[number]].append(number)
        clips = {}
        for path, numbers in sharing.items():
            *firsts, total = accumulate((lengths[number] for number in numbers), initial=0)
            counted = all(whole[number] for number in numbers)
            for number, first in zip(numbers, firsts, strict=True):
                place = (first, total) if counted else None
                clips[number] = Clip(path, lengths[number], spans[number], place)
        return [clips[number] for number in range(len(paths))]

    def _video(self, camera: str, episode: Listing) -> Path:
        """Some sets give a wrong template, and keep their files in the usual places."""
        usual = V3_VIDEO if self.joined else V2_VIDEO
        named = self._path(self.info.video_path or usual, episode, f"videos/{camera}", camera)
        if named.exists():
            return named
        other = self._path(usual, episode, f"videos/{camera}", camera)
        return other if other.exists() else named

    def _path(self, template: str, episode: Listing, columns: str, camera: str = "") -> Path:
        values: dict[str, int | str] = {
            "episode_index": episode.episode_index,
            "episode_chunk": episode.episode_index // self.info.chunks_size,
            "video_key": camera,
        }
        if self.joined:
            with reading(self.episode_list):
                for key in ("chunk_index", "file_index"):
                    values[key] = int(dict(episode)[f"{columns}/{key}"])
        with reading(self.root / INFO):
            return inside(self.root, filled(template, values), self.root / INFO)


def _listings(root: Path, joined: bool) -> list[Path]:
    if not joined:
        return [root / "meta/episodes.jsonl"]
    shards = sorted(root.glob("meta/episodes/*/[!.]*.parquet"))
    return shards or [root / "meta/episodes/chunk-000/file-000.parquet"]


def _sentence_file(root: Path, joined: bool) -> Path:
    return root / "meta" / ("tasks.parquet" if joined else "tasks.jsonl")


def _records(path: Path) -> Iterator[dict[str, Any]]:
    if path.suffix == ".jsonl":
        for number, line in enumerate(path.read_bytes().splitlines(), 1):
            try:
                yield from [{**json.loads(line)}] if line.strip() else []
            except (ValueError, TypeError):
                raise ValueError(f"line {number} is not a JSON object in UTF-8") from None
        return
    with pq.ParquetFile(path) as file:
        columns = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        yield from file.read(columns).to_pylist()
