"""The checks of `data info` that every start of training makes. They take seconds at any size."""

from collections.abc import Iterator

from dreamformer.data.limits import range_findings
from dreamformer.data.reviews import excused, review
from dreamformer.data.sources import heed
from dreamformer.interfaces.data_source import DataSource
from dreamformer_schemas.data import ACTION, DataIndex, DataSpec
from dreamformer_schemas.store import Finding

SAMPLED_EPISODES, SAMPLED_FRAMES = 200, 32  # where reading them all would be slow


def vet(source: DataSource, spec: DataSpec, trusted: bool) -> None:
    """Refuse a fault, and log the warnings. `spec` is the run's description of the source."""
    told = {(found.kind, found.episode) for found in source.findings}
    found = [*excused(review(source), trusted), *_ranges(source, spec)]
    found += repeated_labels(source.index)
    news = [f for f in found if f.severity == "fault" or (f.kind, f.episode) not in told]
    heed([*source.findings, *news])


def repeated_labels(index: DataIndex) -> Iterator[Finding]:
    if repeats := len(index.labels) - len(set(index.labels)):
        message = f"{repeats:,} labels repeat another's frames and sentence, and so count twice."
        yield Finding(severity="warning", kind="repeated-labels", message=message)


def _ranges(source: DataSource, spec: DataSpec) -> Iterator[Finding]:
    episodes = source.index.episodes
    if not source.quick_vectors:
        episodes = episodes[:: -(-len(episodes) // SAMPLED_EPISODES)]
    for episode in episodes:
        length = episode.stop - episode.start
        count = length if source.quick_vectors else min(length, SAMPLED_FRAMES)
        start = episode.start + (length - count) // 2
        actions = source.read(start, start + count, [ACTION])[ACTION]
        yield from range_findings(source, start, actions, spec)
