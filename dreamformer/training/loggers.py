"""A stage's metric loggers. `metrics.jsonl` is the record, so one that fails stops no training."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from dreamformer import registry
from dreamformer.interfaces.metric_logger import MetricLogger, Metrics
from dreamformer.recipes import logger_configs
from dreamformer.run import Run
from dreamformer_schemas.run import StageName

log = logging.getLogger(__name__)


class Loggers(MetricLogger):
    def __init__(self) -> None:
        self.working: dict[str, MetricLogger] = {}

    def open(self, run: Run, stage: StageName) -> None:
        for config in logger_configs(run.recipe):
            with self._guarding(config.name):
                self.working[config.name] = registry.build(config, run.logs(stage) / config.name)

    def begin(self, history: Sequence[Metrics]) -> None:
        for name, logger in list(self.working.items()):
            with self._guarding(name):
                logger.begin([dict(line) for line in history])

    def log(self, metrics: Metrics) -> None:
        for name, logger in list(self.working.items()):
            with self._guarding(name):
                logger.log(dict(metrics))

    def close(self) -> None:
        for name in list(self.working):
            with self._guarding(name):
                self.working.pop(name).close()

    @contextmanager
    def _guarding(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning("The %s logger failed, and is left out from now on: %r", name, error)
            if dropped := self.working.pop(name, None):
                with suppress(Exception):
                    dropped.close()
