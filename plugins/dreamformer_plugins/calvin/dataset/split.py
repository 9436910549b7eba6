"""What one split's index files say: its episodes, their scenes and its labels.

Frames have CALVIN's own numbers here. Its files give inclusive ends; spans are (start, stop).
"""

import io
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from operator import index as whole
from typing import Any, Literal

from numpy.typing import NDArray

from dreamformer_plugins.calvin.dataset import errata
from dreamformer_plugins.calvin.dataset.config import EPISODE_INDEX
from dreamformer_plugins.calvin.dataset.errata import Scenes, Span, scene_of
from dreamformer_plugins.calvin.dataset.folders import LABEL_FILE, SplitFolder
from dreamformer_plugins.calvin.dataset.npy import as_list, read_numbers, read_pickled_dict
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Label
from dreamformer_schemas.store import Finding

EPISODE_LENGTHS = "ep_lens.npy"
SCENE_INFO = "scene_info.npy"
USUAL_LABELS = f"lang_annotations/{LABEL_FILE}"


class SplitIndex:
    """`first_episode` is the number that this split's first episode has in the whole source."""

    def __init__(self, folder: SplitFolder, infer_episodes: bool, first_episode: int) -> None:
        self.folder = folder
        self.findings: list[Finding] = []
        self.spans: list[Span] = []
        self.scenes: list[str | None] = []
        self.corrected: Scenes = {}  # the true scenes, where scene_info.npy has the old, wrong ones
        self.labels: list[tuple[int, Label]] = []  # with the place of each one's span
        if EPISODE_INDEX in folder.names:
            listed = self._listed_episodes()
        elif infer_episodes or not folder.present:
            listed = folder.present
        else:
            raise UserError(
                f"{folder.where} has no {EPISODE_INDEX}, so its episodes are unknown: CALVIN's "
                f"episodes abut, and consecutive numbers do not prove continuity. Restore that "
                f"file, or give --infer-episodes to read each unbroken run of numbers as one."
            )
        self._keep_present(listed, infer_episodes, first_episode)
        if self.spans:
            scenes = self._read_scenes(listed)
            self.scenes = [scene_of(scenes, span) for span in self.spans]
            self._read_labels()
            for message in errata.notices(folder, listed):
                self._note("warning", "erratum", message)

    def _listed_episodes(self) -> list[Span]:
        try:
            rows = self._numbers(EPISODE_INDEX)
            if rows.shape[-1:] != (2,) or rows.dtype.kind == "f":
                raise ValueError("it is not a table of first and last frame numbers")
            spans = sorted((first, last + 1) for first, last in rows.reshape(-1, 2).tolist())
            if not all(0 <= start < stop for start, stop in spans):
                raise ValueError("an episode ends before it starts")
            if any(before[1] > after[0] for before, after in pairwise(spans)):
                raise ValueError("its episodes overlap")
        except ValueError as error:
            raise UserError(self._unreadable(EPISODE_INDEX, error)) from error
        if EPISODE_LENGTHS in self.folder.names:
            with self._reading(EPISODE_LENGTHS, "warning", "index"):
                lengths = sorted(self._numbers(EPISODE_LENGTHS).ravel().tolist())
                if lengths != sorted(stop - start for start, stop in spans):
                    raise ValueError(f"it disagrees with {EPISODE_INDEX}, which decides")
        return spans

    def _keep_present(self, listed: list[Span], split_at_gaps: bool, first_episode: int) -> None:
        absent, found = 0, 0
        for start, stop in listed:
            parts = _overlaps(self.folder.present, start, stop)
            found += sum(b - a for a, b in parts)
            if not parts:  # a subset that carries the full index
                absent += 1
                continue
            edges = [start, *(edge for part in parts for edge in part), stop]
            gaps = [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
            if gaps:
                self._note_gaps(gaps, split_at_gaps, first_episode + len(self.spans))
            self.spans += parts if split_at_gaps else [(start, stop)]
        where = self.folder.where
        if absent:
            message = f"{absent} of the {len(listed)} episodes that {where / EPISODE_INDEX} lists"
            self._note("warning", "absent-episodes", f"{message} have no frames, and are left out.")
        if stray := sum(stop - start for start, stop in self.folder.present) - found:
            message = f"Frames of {where} that are in no episode, and are left out: {stray:,}."
            self._note("warning", "stray-frames", message)

    def _note_gaps(self, gaps: list[Span], bridged: bool, episode: int) -> None:
        ranges = ", ".join(f"{a}-{b - 1}" if b - a > 1 else f"{a}" for a, b in gaps[:20])
        message = (
            f"Missing frames ({sum(b - a for a, b in gaps):,}), the first of them "
            f"{self.folder.describe(gaps[0][0], gaps[0][0] + 1)}: {ranges}"
            f"{f' and {len(gaps) - 20:,} more ranges' if gaps[20:] else ''}."
        )
        if bridged:
            self._note("warning", "missing-frames", f"{message} The episode is split there.")
        else:
            remedy = (
                "Unpack the archive again, or give --infer-episodes to split the episode there."
            )
            self._note("fault", "missing-frames", f"{message} {remedy}", episode)

    def _read_scenes(self, listed: list[Span]) -> Scenes:
        if SCENE_INFO in self.folder.names:
            with self._reading(SCENE_INFO, "fault", "scene-file"):
                scenes = {}
                for name, ends in read_pickled_dict(self.folder.read(SCENE_INFO)).items():
                    if match := re.fullmatch("calvin_scene_([A-Z])", name):
                        scenes[match[1]] = _span(ends)
                if not (message := errata.wrong_scenes(scenes, listed)):
                    return scenes
                self.corrected = errata.released_scenes(listed)
                self._note("warning", "erratum", f"{self.folder.where / SCENE_INFO} {message}")
        return {}

    def _read_labels(self) -> None:
        names = [n for n in self.folder.names if re.fullmatch(f"(lang_[^/]*/)?{LABEL_FILE}", n)]
        if not names:
            return
        name, *others = sorted(names, key=lambda n: (n != USUAL_LABELS, "/" not in n, n))
        with self._reading(name, "fault", "label-file"):
            labels = _labels(read_pickled_dict(self.folder.read(name)))
            self._compare_labels(name, labels, others)
            starts = [start for start, _ in self.spans]
            for label in sorted(labels, key=lambda label: label.start):
                place = bisect_right(starts, label.start) - 1
                if place >= 0 and label.start < label.stop <= self.spans[place][1]:
                    self.labels.append((place, label))
            if lost := len(labels) - len(self.labels):
                message = (
                    f"{lost:,} of the {len(labels):,} labels in {self.folder.where / name} point "
                    f"at absent frames or cross an episode's end, and are left out."
                )
                self._note("warning", "absent-labels", message)

    def _compare_labels(self, name: str, labels: list[Label], others: list[str]) -> None:
        """CALVIN corrected its labels in ten further folders at once, so one stands for all."""
        for other in others:
            with self._reading(other, "warning", "label-file"):
                theirs = _labels(read_pickled_dict(self.folder.read(other)))
                if _tasks_at(labels) != _tasks_at(theirs):
                    message = (
                        f"{name} and {other} in {self.folder.where} disagree on which task is done "
                        f"in which frames. {errata.OLD_LABELS}"
                    )
                    self._note("fault", "label-conflict", message)
                return

    def _numbers(self, name: str) -> NDArray[Any]:
        data = self.folder.read(name)
        return read_numbers(io.BytesIO(data), len(data))

    @contextmanager
    def _reading(
        self, name: str, severity: Literal["fault", "warning"], kind: str
    ) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError, OSError) as error:
            self._note(severity, kind, self._unreadable(name, error))

    def _unreadable(self, name: str, error: Exception) -> str:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        return f"{self.folder.where / name} cannot be used: {cause}. Restore it from the download."

    def _note(
        self,
        severity: Literal["fault", "warning"],
        kind: str,
        message: str,
        episode: int | None = None,
    ) -> None:
        self.findings.append(
            Finding(severity=severity, kind=kind, message=message, episode=episode)
        )


def _labels(content: dict[Any, Any]) -> list[Label]:
    texts = as_list(content["language"]["ann"])
    tasks = as_list(content["language"]["task"]) if "task" in content["language"] else None
    spans = [_span(ends) for ends in as_list(content["info"]["indx"])]
    if len(texts) != len(spans) or (tasks and len(tasks) != len(spans)):
        raise ValueError("its sentences, tasks and frame ranges differ in number")
    if not all(isinstance(word, str) for word in (*texts, *(tasks or ()))):
        raise ValueError("a sentence or a task is not text")
    return [
        Label(start=start, stop=stop, text=text, task=task)
        for (start, stop), text, task in zip(
            spans, texts, tasks or [None] * len(texts), strict=True
        )
    ]


def _tasks_at(labels: list[Label]) -> set[tuple[int, int, str | None]]:
    return {(label.start, label.stop, label.task) for label in labels}


def _span(ends: Any) -> Span:
    first, last = map(whole, as_list(ends))
    if min(first, last) < 0:
        raise ValueError("a frame number is negative")
    return first, last + 1


def _overlaps(spans: list[Span], start: int, stop: int) -> list[Span]:
    """The parts of sorted, separate spans that lie between `start` and `stop`."""
    first = bisect_right(spans, start, key=lambda span: span[1])
    last = bisect_right(spans, stop - 1, key=lambda span: span[0])
    return [(max(a, start), min(b, stop)) for a, b in spans[first:last]]
