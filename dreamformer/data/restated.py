"""A source's frames under another description."""

from collections.abc import Iterator, Sequence
from typing import Any

from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer_schemas.store import Finding


class Restated(DataSource):
    """`source` with these parts of its index replaced. Its frames and its fingerprint stay."""

    def __init__(self, source: DataSource, **changes: Any) -> None:
        self.source, self.index = source, source.index.model_copy(update=changes)
        self.frame_rate, self.findings = source.frame_rate, source.findings
        self.needs_import, self.quick_vectors = source.needs_import, source.quick_vectors

    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        return self.source.read(start, stop, fields)

    def read_into(self, start: int, stop: int, out: Frames) -> None:
        self.source.read_into(start, stop, out)

    def stream(self, start: int, stop: int, fields: Sequence[str], step: int) -> Iterator[Frames]:
        return self.source.stream(start, stop, fields, step)

    def fingerprint(self) -> str:
        return self.source.fingerprint()

    def describe(self, start: int, stop: int) -> str:
        return self.source.describe(start, stop)

    def check(self, episode: int, vectors: Frames) -> list[Finding]:
        return self.source.check(episode, vectors)
