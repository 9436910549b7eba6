"""Reading every frame of a source, to find what would break or mislead training."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dreamformer.data.identity import frame_hashes
from dreamformer.data.layout import frames_at_once, runs, unread_vectors
from dreamformer.data.limits import range_findings
from dreamformer.interfaces.data_source import DataSource, Frames, fields_of
from dreamformer.runtime.progress import progress
from dreamformer.runtime.workers import run_jobs
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION
from dreamformer_schemas.store import UNREADABLE, Finding

RANGES_LISTED = 20  # for each episode
LONGEST_EPISODE = 10_000_000  # frames: four days at 30 Hz


@dataclass(frozen=True)
class _Scanned:
    findings: list[Finding]
    hashes: NDArray[np.uint64]  # (T,), 0 for a frame that was not read


def scan(source: DataSource, workers: int | None = None) -> list[Finding]:
    episodes = source.index.episodes
    longest_first = sorted(range(len(episodes)), key=lambda n: episodes[n].start - episodes[n].stop)
    results: dict[int, _Scanned] = {}
    done = 0
    with progress("Checking frames", source.index.frames) as report:
        for number, result in run_jobs(lambda: partial(_scan, source), longest_first, workers):
            results[number] = result
            done += episodes[number].stop - episodes[number].start
            report(done)
    findings = [finding for number in sorted(results) for finding in results[number].findings]
    return findings + list(_leaks(source, [results[n].hashes for n in sorted(results)]))


def _scan(source: DataSource, number: int) -> _Scanned:
    spec, episode = source.index.spec, source.index.episodes[number]
    length = episode.stop - episode.start
    if length > LONGEST_EPISODE:
        message = f"Episode {number} claims {length:,} frames, too many to check. Mend its index."
        fault = Finding(severity="fault", kind="index", message=message, episode=number)
        return _Scanned([fault], np.zeros(0, np.uint64))
    if any(found.kind == UNREADABLE and found.episode == number for found in source.findings):
        return _Scanned([], np.zeros(0, np.uint64))
    vectors = unread_vectors(spec, length)
    hashes = np.zeros(length, np.uint64)
    causes: dict[int, str] = {}
    for start, frames in _pieces(source, number):
        row = start - episode.start
        if isinstance(frames, UserError):
            causes[row] = str(frames)
            continue
        count = len(frames[ACTION])
        for name, values in vectors.items():
            values[row : row + count] = frames[name]
        hashes[row : row + count] = frame_hashes(frames)

    findings = []
    finite = np.logical_and.reduce([np.isfinite(values).all(1) for values in vectors.values()])
    broken = runs(np.flatnonzero(~finite))
    for first, stop in broken[:RANGES_LISTED]:
        cause = causes.get(first, "A value is not finite.")
        where = source.describe(episode.start + first, episode.start + stop)
        message = f"Unusable frames ({stop - first:,}): {where}. {cause}"
        findings.append(Finding(severity="fault", kind="frames", message=message, episode=number))
    if rest := broken[RANGES_LISTED:]:
        message = f"Episode {number} has {len(rest):,} more ranges of unusable frames."
        findings.append(Finding(severity="fault", kind="frames", message=message, episode=number))
    findings += range_findings(source, episode.start, vectors[ACTION], spec)
    return _Scanned(findings + source.check(number, vectors), hashes)


def _pieces(source: DataSource, number: int) -> Iterator[tuple[int, Frames | UserError]]:
    """Each readable stretch of an episode, and the error of each frame that is not readable."""
    episode, names = source.index.episodes[number], list(fields_of(source.index.spec))
    step = frames_at_once(source.index.spec)
    reached = episode.start
    with suppress(UserError):
        for frames in source.stream(episode.start, episode.stop, names, step):
            yield reached, frames
            reached += len(frames[ACTION])
    for start in range(reached, episode.stop, step):
        stop = min(start + step, episode.stop)
        try:
            yield start, source.read(start, stop, names)
        except UserError:
            for frame in range(start, stop):
                try:
                    yield frame, source.read(frame, frame + 1, names)
                except UserError as error:
                    yield frame, error


def _leaks(source: DataSource, hashes: list[NDArray[np.uint64]]) -> Iterator[Finding]:
    """By content, since one frame number may mean different frames in the two subsets."""
    episodes = source.index.episodes
    held_out = [h[h != 0] for h, e in zip(hashes, episodes, strict=True) if e.subset != "training"]
    known = np.unique(np.concatenate([np.zeros(0, np.uint64), *held_out]))
    for number, (own, episode) in enumerate(zip(hashes, episodes, strict=True)):
        if episode.subset != "training" or not len(known):
            continue
        nearest = known[np.searchsorted(known, own).clip(max=len(known) - 1)]
        if len(shared := np.flatnonzero(nearest == own)):
            message = (
                f"Training frames that are also validation frames ({len(shared):,}), first "
                f"{source.describe(*runs(shared + episode.start)[0])}. A run leaves those "
                f"out of validation."
            )
            yield Finding(severity="warning", kind="leak", message=message, episode=number)
