"""The episodes that a stage trains on, and the record of them that the run keeps."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from dreamformer.data.import_options import ImportOptions
from dreamformer.data.leaks import without_leaks
from dreamformer.data.opening import Opening
from dreamformer.data.rearranged import Rearranged
from dreamformer.data.sources import joined, open_format, refuse_faults
from dreamformer.data.splits import find_split, fitting_split, scene_letters, splits_of
from dreamformer.interfaces.data_source import DataSource
from dreamformer.runtime.files import read_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Episode
from dreamformer_schemas.run import DataRecord
from dreamformer_schemas.split import Split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataChoice:
    """What the user says about a stage's data. Whatever is left out is inherited from the run."""

    paths: Sequence[Path] = ()
    split: str | None = None
    infer_episodes: bool = False
    stated_scenes: str | None = None
    actions: str | None = None
    """These three are as for `data import`."""
    sensors: Sequence[str] = ()
    trust_actions: bool = False

    def import_options(self, longest_side: int | None = None) -> ImportOptions:
        return ImportOptions(
            longest_side=longest_side,
            actions=self.actions,
            sensors=self.sensors,
            trust_actions=self.trust_actions,
        )


class Selection(Rearranged):
    """A source without the training episodes of other scenes."""

    def __init__(self, source: DataSource, scenes: str) -> None:
        self.source, self.scenes = source, scenes
        kept = [
            number
            for number, episode in enumerate(source.index.episodes)
            if episode.subset == "validation" or episode.scene is None or episode.scene in scenes
        ]
        super().__init__([(source, kept)])

    def fingerprint(self) -> str:
        whole = self.index.frames == self.source.index.frames
        return self.source.fingerprint() + ("" if whole else f"-{self.scenes}")


def choose_data(
    run: Path, choice: DataChoice, inherited: DataRecord | None, opening: Opening | None = None
) -> tuple[DataSource, DataRecord]:
    """Open the chosen data, or the inherited data where no path is given.

    Unless `opening` says otherwise, it has to fit a model that learnt from the inherited data.
    None of its validation frames is one that the run trains on.
    """
    opening = opening or Opening(run, choice.import_options(), inherited)
    paths = list(choice.paths)
    if inherited and not paths:
        paths = [run / path for path in inherited.paths]
        for path in paths:
            if not path.exists():
                raise UserError(f"The run's data is no longer at {path}. Name a copy with --data.")
    infer = choice.infer_episodes or bool(inherited and inherited.infer_episodes)
    data, paths = opening.open(paths, infer)
    simulator = data.index.origin.simulator
    named = choice.split or (inherited.split if inherited else None)
    split = find_split(named, simulator) if named else None
    stated = _letters(choice.stated_scenes, simulator)
    if inherited and inherited.fingerprint.startswith(data.fingerprint()):
        stated = stated or inherited.stated_scenes
    elif inherited and not choice.paths:
        raise UserError(
            f"The data at {', '.join(map(str, paths))} has changed since the run began. Name a "
            "copy of the original with --data, or start a new run."
        )
    if split:
        _check_split(split, _scenes(data, stated), stated, simulator)
        data = Selection(data, split.training_scenes)
    record = DataRecord(
        paths=tuple(_recorded(run, path) for path in paths),
        infer_episodes=infer,
        stated_scenes=stated,
        split=split.name if split else None,
        fingerprint=data.fingerprint(),
        spec=data.index.spec,
        origin=data.index.origin,
        scenes=_scenes(data, stated),
        training_frames=sum(episode.stop - episode.start for episode in training_episodes(data)),
        attempted_frames=sum(e.stop - e.start for e in training_episodes(data) if e.attempt),
        frame_rate=data.frame_rate,
    )
    earlier = _trained_on(run, opening.model, record) if opening.model else []
    return without_leaks(data, earlier), record


class _Stage(BaseModel):
    data: DataRecord


def _trained_on(run: Path, model: DataRecord, record: DataRecord) -> list[DataSource]:
    """The other data that the run has learnt from: an agent's need not be its world model's."""
    stage = run / "wm" / "stage.json"
    records = [model, *([read_json(stage, _Stage).data] if stage.exists() else [])]
    others = {each.fingerprint: each for each in records if each.fingerprint != record.fingerprint}
    sources = []
    for other in others.values():
        paths = [run / path for path in other.paths]
        try:
            data = joined([open_format(path, other.infer_episodes) for path in paths], paths)
            refuse_faults(data.findings)
        except UserError as error:
            log.warning("Validation frames cannot be compared with the run's own data. %s", error)
            continue
        split = find_split(other.split, other.origin.simulator) if other.split else None
        sources.append(Selection(data, split.training_scenes) if split else data)
    return sources


def training_episodes(data: DataSource) -> list[Episode]:
    return [episode for episode in data.index.episodes if episode.subset == "training"]


def _letters(scenes: str | None, simulator: str | None) -> str | None:
    if scenes is None:
        return None
    letters = scene_letters(scenes)
    known = {scene for split in splits_of(simulator) for scene in split.training_scenes}
    if not letters or not letters <= known:
        raise UserError(f"--assume-scenes {scenes}: use letters from {''.join(sorted(known))}.")
    return "".join(sorted(letters))


def _scenes(data: DataSource, stated: str | None) -> str | None:
    scenes = [episode.scene or stated for episode in training_episodes(data)]
    if None in scenes:
        return None
    return "".join(sorted({letter for letters in scenes for letter in letters or ""}))


def _check_split(
    split: Split, scenes: str | None, stated: str | None, simulator: str | None
) -> None:
    if scenes is None:
        raise UserError(
            f"--split {split.name} needs the scene of every training frame, and this data does not "
            "give them. State them with --assume-scenes, or leave out --split."
        )
    if missing := "".join(sorted(set(split.training_scenes) - set(scenes))):
        other = fitting_split(scenes, simulator)
        fits = f"--split {other} fits it." if other else "No split fits."
        raise UserError(
            f"--split {split.name} trains on scenes {split.training_scenes}, but this data has "
            f"{scenes or 'no training frames'} and lacks {missing}. {fits}"
        )
    if not set(stated or "") <= set(split.training_scenes):
        raise UserError(
            f"The frames stated to be of scenes {stated} cannot be told apart, so --split "
            f"{split.name} cannot select among them. Leave out --split."
        )


def _recorded(run: Path, path: Path) -> str:
    # A link keeps its own name, which may be what says that a folder is validation data.
    run, path = run.resolve(), Path(os.path.normpath(path.parent.resolve() / path.name))
    return str(path.relative_to(run) if path.is_relative_to(run) else path)
