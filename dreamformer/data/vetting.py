"""The checks of `data info` that every start of training makes. They take seconds at any size."""

from collections.abc import Iterator

from dreamformer.data.layout import unread_vectors
from dreamformer.data.limits import range_findings
from dreamformer.data.reviews import excused, review
from dreamformer.data.sources import heed, refuse_faults
from dreamformer.interfaces.data_source import DataSource
from dreamformer_schemas.data import ACTION, DataIndex
from dreamformer_schemas.store import Finding

SAMPLED_EPISODES, SAMPLED_FRAMES = 200, 32  # where reading them all would be slow


def vet(source: DataSource, trusted: bool) -> None:
    """Refuse a fault, and log the warnings. `trusted` actions are not refused."""
    refuse_faults(source.findings)
    told = {(found.kind, found.episode) for found in source.findings}
    found = [*excused(review(source), trusted), *_ranges(source), *repeated_labels(source.index)]
    news = [f for f in found if f.severity == "fault" or (f.kind, f.episode) not in told]
    heed([*source.findings, *news])


def repeated_labels(index: DataIndex) -> Iterator[Finding]:
    if repeats := len(index.labels) - len(set(index.labels)):
        message = f"{repeats:,} labels repeat another's frames and sentence, and so count twice."
        yield Finding(severity="warning", kind="repeated-labels", message=message)


def _ranges(source: DataSource) -> Iterator[Finding]:
    spec, episodes = source.index.spec, list(enumerate(source.index.episodes))
    if not source.quick_vectors:
        episodes = episodes[:: -(-len(episodes) // SAMPLED_EPISODES)]
    for number, episode in episodes:
        length = episode.stop - episode.start
        count = length if source.quick_vectors else min(length, SAMPLED_FRAMES)
        first, actions = (length - count) // 2, unread_vectors(spec, length)[ACTION]
        start = episode.start + first
        actions[first : first + count] = source.read(start, start + count, [ACTION])[ACTION]
        yield from range_findings(source, number, actions, spec)
