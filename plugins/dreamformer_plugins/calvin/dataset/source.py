"""CALVIN's data set, read where it lies."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from dreamformer.data.identity import content_hash, sample_hash
from dreamformer.data.layout import episode_of, runs, shifted
from dreamformer.interfaces.data_source import DataSource, Frames, fields_of
from dreamformer_plugins.calvin.dataset.config import CalvinFormatConfig
from dreamformer_plugins.calvin.dataset.errata import ROBOT_WIDTH, unexplained_actions
from dreamformer_plugins.calvin.dataset.folders import SplitFolder, split_folders
from dreamformer_plugins.calvin.dataset.frames import origin_of, read_frame, spec_of
from dreamformer_plugins.calvin.dataset.split import SplitIndex
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataIndex, DataSpec, Episode, Label
from dreamformer_schemas.store import Finding

FRAMES_THAT_SET_THE_SPEC = 5


class CalvinSource(DataSource):
    """The training episodes in the order of their frame numbers, then the validation episodes."""

    def __init__(self, config: CalvinFormatConfig, path: Path) -> None:
        self._places: list[tuple[SplitFolder, int]] = []  # each episode's folder and first file
        episodes: list[Episode] = []
        labels: list[Label] = []
        findings: list[Finding] = []
        for folder in split_folders(path):
            split = SplitIndex(folder, config.infer_episodes, first_episode=len(episodes))
            shifts = []
            for (first, end), scene in zip(split.spans, split.scenes, strict=True):
                start = episodes[-1].stop if episodes else 0
                stop = start + end - first
                episodes.append(Episode(start=start, stop=stop, subset=folder.subset, scene=scene))
                self._places.append((folder, first))
                shifts.append(start - first)
            for place, label in split.labels:
                labels += shifted([label], shifts[place])
            findings += split.findings
        if not episodes:
            raise UserError(
                f"{path} has no frames (episode_0000000.npz and so on) in any episode. Name "
                f"CALVIN's zip, its root folder or one split's folder."
            )
        spec = self._usual_spec()
        self._fields = fields_of(spec)
        self.findings = findings
        self.index = DataIndex(
            spec=spec, origin=origin_of(spec), episodes=tuple(episodes), labels=tuple(labels)
        )

    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        folder, first = self._locate(start, stop)
        wanted = {name: self._fields[name] for name in fields}
        frames = {name: np.empty((stop - start, *f.shape), f.dtype) for name, f in wanted.items()}
        for row in range(stop - start):
            for name, values in read_frame(folder, first + row, wanted).items():
                frames[name][row] = values
        return frames

    def fingerprint(self) -> str:
        """Of the index, the labels and a sample of the frames: reading all would take an hour."""
        return self._fingerprint

    def describe(self, start: int, stop: int) -> str:
        folder, first = self._locate(start, stop)
        return folder.describe(first, first + stop - start)

    def check(self, episode: int, vectors: Frames) -> list[Finding]:
        if self.index.spec.vectors.get("robot_obs") != ROBOT_WIDTH:
            return []
        wrong = unexplained_actions(vectors["robot_obs"], vectors[ACTION])
        if not len(wrong):
            return []
        folder, first = self._places[episode]
        start, stop = runs(wrong + first)[0]
        message = (
            f"{len(wrong):,} of the {len(vectors[ACTION]) - 1:,} actions of an episode do "
            f"not explain the next pose, first in {folder.describe(start, stop)}. Released actions "
            f"do, so frames may be out of order, edited, or from several episodes."
        )
        return [Finding(severity="warning", kind="actions", message=message, episode=episode)]

    @cached_property
    def _fingerprint(self) -> str:
        return content_hash(self.index, sample_hash(self, self.index.episodes))

    def _locate(self, start: int, stop: int) -> tuple[SplitFolder, int]:
        number = episode_of(self.index, start, stop)
        folder, first = self._places[number]
        return folder, first + start - self.index.episodes[number].start

    def _usual_spec(self) -> DataSpec:
        """By a vote, so that a damaged first frame is the one that gets reported."""
        specs = []
        for folder, number in islice(self._files(), FRAMES_THAT_SET_THE_SPEC):
            with suppress(UserError):
                specs.append(spec_of(folder, number))
        return max(specs, key=specs.count) if specs else spec_of(*next(self._files()))

    def _files(self) -> Iterator[tuple[SplitFolder, int]]:
        folder, first = self._places[0]
        for start, stop in folder.present:
            yield from ((folder, number) for number in range(max(start, first), stop))
