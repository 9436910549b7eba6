"""CALVIN's data set, read where it lies."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from dreamformer.data.identity import content_hash, sample_hash
from dreamformer.data.layout import episode_of, shifted
from dreamformer.interfaces.data_source import DataSource, Frames, fields_of
from dreamformer_plugins.calvin.dataset.checks import (
    ROBOT,
    SCENE,
    action_findings,
    label_findings,
    old_label_findings,
    sampled_findings,
)
from dreamformer_plugins.calvin.dataset.config import CalvinFormatConfig
from dreamformer_plugins.calvin.dataset.errata import scene_of
from dreamformer_plugins.calvin.dataset.folders import SplitFolder, split_folders
from dreamformer_plugins.calvin.dataset.frames import (
    calvin_origin,
    other_robot,
    read_frame,
    spec_of,
)
from dreamformer_plugins.calvin.dataset.split import SplitIndex
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataIndex, DataSpec, Episode, Label, Origin
from dreamformer_schemas.store import Finding

FRAMES_THAT_SET_THE_SPEC = 5


class CalvinSource(DataSource):
    """The training episodes in the order of their frame numbers, then the validation episodes."""

    def __init__(self, config: CalvinFormatConfig, path: Path) -> None:
        self._places: list[tuple[SplitFolder, int]] = []  # each episode's folder and first file
        self._corrected: dict[int, str | None] = {}  # true scenes, in an uncorrected archive
        episodes: list[Episode] = []
        labels: list[Label] = []
        findings: list[Finding] = []
        for folder in split_folders(path):
            split = SplitIndex(folder, config.infer_episodes, first_episode=len(episodes))
            shifts = []
            for (first, end), scene in zip(split.spans, split.scenes, strict=True):
                start = episodes[-1].stop if episodes else 0
                stop = start + end - first
                if split.corrected:
                    self._corrected[len(episodes)] = scene_of(split.corrected, (first, end))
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
        origin = calvin_origin(spec)
        if difference := other_robot(spec):
            message = f"{path} is in CALVIN's layout, but is of another robot: {difference}."
            findings.append(Finding(severity="warning", kind="other-robot", message=message))
            origin, self.states_kinds = Origin(), False
        self.findings = findings
        self.index = DataIndex(
            spec=spec, origin=origin, episodes=tuple(episodes), labels=tuple(labels)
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
        if other_robot(self.index.spec):
            return []
        start, stop = self.index.episodes[episode].start, self.index.episodes[episode].stop
        found = []
        if ROBOT in vectors:
            found += action_findings(self, start, vectors[ROBOT], vectors[ACTION], episode)
        for label in self.index.labels if SCENE in vectors else ():
            if start <= label.start < stop:
                scene = vectors[SCENE][label.start - start : label.stop - start]
                found += label_findings(self, label, scene)
        return found

    @classmethod
    def review(cls, data: DataSource) -> list[Finding]:
        if other_robot(data.index.spec):
            return []
        old = isinstance(data, cls) and data._corrected
        return sampled_findings(data) + (old_label_findings(data, old) if old else [])

    @cached_property
    def _fingerprint(self) -> str:
        # Format version 1 gave another robot's data CALVIN's origin too, and its runs hash that.
        spec = self.index.spec
        index = self.index.model_copy(update={"origin": calvin_origin(spec)})
        return content_hash(index, sample_hash(self, self.index.episodes))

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
