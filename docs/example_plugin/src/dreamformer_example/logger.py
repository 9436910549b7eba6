import json
from collections.abc import Sequence
from math import inf
from pathlib import Path

from dreamformer.interfaces.metric_logger import MetricLogger, Metrics
from dreamformer_example.config import LowestConfig


class Lowest(MetricLogger):
    def __init__(self, config: LowestConfig, folder: Path) -> None:
        self.figure, self.path, self.lowest = config.figure, folder / "lowest.json", inf

    def begin(self, history: Sequence[Metrics]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.unlink(missing_ok=True)
        for metrics in history:
            self.log(metrics)

    def log(self, metrics: Metrics) -> None:
        if metrics.get(self.figure, inf) < self.lowest:
            self.lowest = metrics[self.figure]
            self.path.write_text(json.dumps(metrics), encoding="utf-8")
