from abc import ABC, abstractmethod
from collections.abc import Sequence

Metrics = dict[str, float]  # one line of `metrics.jsonl`: step, seconds, and each figure by name


class MetricLogger(ABC):
    """Follows one stage's metrics, in the main process. Built as `target(config, folder)`.

    The folder is its own, inside the stage's, and may not exist yet.
    """

    @abstractmethod
    def begin(self, history: Sequence[Metrics]) -> None:
        """Every line so far. Whatever it was given after the last of them has been undone."""

    @abstractmethod
    def log(self, metrics: Metrics) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Called however training ends, short of a kill."""
