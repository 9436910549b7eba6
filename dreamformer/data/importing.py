"""`data import`: any source, or a part of it, as a store."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dreamformer.data.describing import describe, spelt_out
from dreamformer.data.episode_files import NewEpisode
from dreamformer.data.identity import content_hash, sample_hash
from dreamformer.data.import_options import ImportOptions
from dreamformer.data.layout import (
    covered,
    frames_at_once,
    labels_by_episode,
    shifted,
    unread_vectors,
)
from dreamformer.data.limits import range_findings
from dreamformer.data.reviews import TRUSTED, excused, is_trusted, review
from dreamformer.data.sources import heed, open_format, refuse_faults
from dreamformer.data.store import Store
from dreamformer.data.writer import write_store
from dreamformer.interfaces.data_source import DataSource, Frames, fields_of
from dreamformer.runtime.images import resize as resize_picture
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataSpec, Episode, Label
from dreamformer_schemas.store import Finding, StorePlan

INHERITED = "Before the import: "

log = logging.getLogger(__name__)


def import_data(
    source: str | Path,
    out: str | Path,
    *,
    infer_episodes: bool = False,
    action_field: Sequence[str] = (),
    validation: float | None = None,
    workers: int | None = None,
    **options: Any,
) -> DataSource:
    """Copy `source` into a store. The other `options` are those of `ImportOptions`."""
    settings = {"action_field": action_field, "validation": validation}
    data = open_format(Path(source), infer_episodes, **settings)
    return Import(data, ImportOptions(**options)).write(Path(out), workers)


@dataclass(frozen=True)
class _Part:
    """Frames of the source's episode `number` that become one episode of the store."""

    number: int
    frames: Episode
    labels: Sequence[Label]
    checks: Sequence[Episode] = ()  # the first part of an episode checks all its parts


class Import:
    """All that can be decided, or refused, before a frame is copied.

    Kinds of action that the data does not show are taken from `like`.
    """

    def __init__(
        self, data: DataSource, options: ImportOptions, like: DataSpec | None = None
    ) -> None:
        index, spec = data.index, options.spec(data.index.spec)
        chosen = options.chosen(index)
        rate = data.frame_rate if options.frame_rate is None else options.frame_rate
        if not 0 < rate < math.inf:
            raise UserError(f"--frame-rate {rate} is not a rate. Give the frames in a second.")
        self.data, self.trusted = data, options.trust_actions or is_trusted(data)

        def relevant(findings: Sequence[Finding]) -> list[Finding]:
            kept = (found for found in findings if found.field in (None, *fields_of(spec)))
            return [found for found in kept if found.episode is None or found.episode in chosen]

        self.findings = relevant(data.findings)
        heed(self.findings)
        refuse_faults(excused(relevant(review(data)), self.trusted))
        spec = describe(data, spec, options.actions, options.sensors, like).settled()
        self.parts = _parts(data, chosen, options.labelled_only)

        # Other fingerprints sample frames, perhaps of a damaged episode that is left out.
        kept, whole = list(chosen.values()), isinstance(data, Store) or data.needs_import
        content = data.fingerprint() if whole else sample_hash(data, kept)
        sizes = index.spec.cameras
        resized = {name: sizes[name] for name, size in spec.cameras.items() if size != sizes[name]}
        earlier = {k: v for k, v in index.origin.rendered_at.items() if k in spec.cameras}
        self.plan = StorePlan(
            spec=spec,
            origin=index.origin.model_copy(update={"rendered_at": resized | earlier}),
            frame_rate=rate,
            settings={
                "source": content_hash(index, content),
                "episodes": list(chosen),
                "scenes": "".join(episode.scene or "?" for episode in kept),
            }
            | ({"labelled_only": True} if options.labelled_only else {}),
        )
        self.warnings = [_inherited(found) for found in self.findings if found.episode is None]
        if stated := [chosen[n].scene for n in chosen if chosen[n] != index.episodes[n]]:
            message = (
                f"Scene {stated[0]} was stated with --assume-scenes for {len(stated):,} episodes; "
                f"the data did not give it."
            )
            self.warnings.append(Finding(severity="warning", kind="stated-scenes", message=message))
        if options.trust_actions and not is_trusted(data):
            self.warnings.append(TRUSTED)

    def write(self, out: Path, workers: int | None) -> DataSource:
        if not self.data.states_kinds:
            log.info("Actions are taken to be %s.", spelt_out(self.plan.spec))
        lengths = [part.frames.stop - part.frames.start for part in self.parts]
        return write_store(
            out,
            self.plan,
            lengths,
            lambda: self._episode,
            workers=workers,
            title="Importing",
            warnings=self.warnings,
        )

    def _episode(self, place: int) -> NewEpisode:
        part = self.parts[place]
        own = (found for found in self.findings if part.checks and found.episode == part.number)
        warnings = [_inherited(found) for found in own]
        pieces = self._pieces(part, warnings)
        whole = part.frames
        assert whole.subset != "unused"
        # A stretch that was cut from an attempt no longer holds its failures.
        failures = [each for each in whole.failures if each.stop == whole.stop - whole.start]
        return NewEpisode(
            pieces, part.labels, whole.subset, whole.scene, warnings, whole.attempt, failures
        )

    def _pieces(self, part: _Part, warnings: list[Finding]) -> Iterator[Frames]:
        """After the last, what the checks find is added to `warnings`."""
        data, spec = self.data, self.plan.spec
        episode, names = data.index.episodes[part.number], list(fields_of(spec))
        # A format that has checks of its own is shown the fields that are left out, too.
        checked = data.index.spec if type(data).check is not DataSource.check else spec
        vectors = unread_vectors(checked, episode.stop - episode.start) if part.checks else {}
        step = min(frames_at_once(data.index.spec), frames_at_once(spec))
        for span in part.checks or [part.frames]:
            row, copied = span.start - episode.start, span == part.frames
            wanted = list(dict.fromkeys([*(names if copied else ()), *vectors]))
            for frames in data.stream(span.start, span.stop, wanted, step):
                for name, values in vectors.items():
                    values[row : row + len(frames[name])] = frames[name]
                row += len(frames[ACTION])
                if copied:
                    yield _resized({name: frames[name] for name in names}, spec)
        if part.checks:
            found = excused(data.check(part.number, vectors), self.trusted)
            refuse_faults(found)
            found += range_findings(data, episode.start, vectors[ACTION], spec)
            warnings += [each for each in map(_inherited, found) if each not in warnings]


def _resized(frames: Frames, spec: DataSpec) -> Frames:
    for name, size in spec.cameras.items():
        if frames[name].shape[1:3] != size:
            frames[name] = np.stack([resize_picture(picture, size) for picture in frames[name]])
    return frames


def _parts(data: DataSource, chosen: dict[int, Episode], labelled_only: bool) -> list[_Part]:
    labels, parts = labels_by_episode(data.index), []
    for number, episode in chosen.items():
        spans = covered(labels[number]) if labelled_only else [(0, episode.stop - episode.start)]
        own = [
            _Part(
                number,
                episode.model_copy(update={"start": episode.start + a, "stop": episode.start + b}),
                shifted((label for label in labels[number] if a <= label.start < b), -a),
            )
            for a, b in spans
        ]
        parts += [replace(first, checks=[part.frames for part in own]) for first in own[:1]]
        parts += own[1:]
    if not parts:
        raise UserError("These episodes have no label, so --labelled-only leaves nothing of them.")
    return parts


def _inherited(found: Finding) -> Finding:
    return found.model_copy(update={"message": INHERITED + found.message.removeprefix(INHERITED)})
