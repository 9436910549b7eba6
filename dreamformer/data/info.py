"""`data info`: a data set's figures, and all that is wrong with it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from dreamformer.data.layout import covered, labels_by_episode
from dreamformer.data.reviews import excused, is_trusted, review
from dreamformer.data.scan import scan
from dreamformer.data.sources import open_unchecked
from dreamformer.data.splits import fitting_split
from dreamformer.data.vetting import repeated_labels
from dreamformer.interfaces.data_source import DataSource
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Label, Subset
from dreamformer_schemas.store import DataInfo, Finding, SubsetInfo

UNKNOWN = "unknown"


def data_info(
    path: str | Path,
    *,
    infer_episodes: bool = False,
    action_field: Sequence[str] = (),
    check_frames: bool = True,
    workers: int | None = None,
) -> DataInfo:
    """Damage is reported in `findings`. Only data whose index cannot be read at all raises."""
    source = open_unchecked(Path(path), infer_episodes=infer_episodes, action_field=action_field)
    findings = list(source.findings)
    if check_frames:
        findings += excused(scan(source, workers), is_trusted(source))
        told = {(found.severity, found.kind, found.episode) for found in findings}
        findings += [f for f in review(source) if (f.severity, f.kind, f.episode) not in told]
    fingerprint = None
    if not any(finding.severity == "fault" for finding in findings):
        try:
            fingerprint = source.fingerprint()
        except UserError as error:
            findings.append(Finding(severity="fault", kind="frames", message=str(error)))
    index = source.index
    figures = {subset: _figures(source, subset) for subset in get_args(Subset)}
    findings += _shortcomings(source, figures["training"])
    scenes = figures["training"].scenes
    return DataInfo(
        path=str(path),
        ok=fingerprint is not None,
        frames_checked=check_frames,
        fingerprint=fingerprint,
        spec=index.spec,
        origin=index.origin,
        frame_rate=source.frame_rate,
        frames=index.frames,
        hours=index.frames / source.frame_rate / 3600,
        split=None if UNKNOWN in scenes else fitting_split("".join(scenes), index.origin.simulator),
        subsets={subset: info for subset, info in figures.items() if info.episodes},
        findings=tuple(sorted(findings, key=lambda finding: finding.severity != "fault")),
    )


def _figures(source: DataSource, subset: Subset) -> SubsetInfo:
    scenes: Counter[str] = Counter()
    labels: list[Label] = []
    episodes = labelled = 0
    for episode, own in zip(source.index.episodes, labels_by_episode(source.index), strict=True):
        if episode.subset == subset:
            episodes += 1
            scenes[episode.scene or UNKNOWN] += episode.stop - episode.start
            labels += own
            labelled += sum(stop - start for start, stop in covered(own))
    return SubsetInfo(
        episodes=episodes,
        frames=scenes.total(),
        hours=scenes.total() / source.frame_rate / 3600,
        scenes=dict(sorted(scenes.items())),
        labels=len(labels),
        sentences=len({label.text for label in labels}),
        labelled_share=labelled / max(1, scenes.total()),
        tasks=dict(sorted(Counter(label.task or label.text for label in labels).items())),
    )


def _shortcomings(source: DataSource, training: SubsetInfo) -> Iterator[Finding]:
    if not training.frames:
        message = "There are only validation frames, so this cannot be trained on by itself."
        yield Finding(severity="warning", kind="no-training", message=message)
    elif not training.labels:
        message = "No training frame has a label. That is enough for `train wm` only."
        yield Finding(severity="warning", kind="no-labels", message=message)
    if UNKNOWN in training.scenes and source.index.origin.simulator:
        message = (
            f"The scene of {training.scenes[UNKNOWN]:,} training frames is unknown, so a run "
            f"claims no split unless you state it with --assume-scenes."
        )
        yield Finding(severity="warning", kind="unknown-scenes", message=message)
    yield from repeated_labels(source.index)
