from collections.abc import Sequence
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from dreamformer.interfaces.metric_logger import MetricLogger, Metrics
from dreamformer_schemas.parts import LoggerConfig


class TensorBoard(MetricLogger):
    def __init__(self, config: LoggerConfig, folder: Path) -> None:
        self.folder = folder

    def begin(self, history: Sequence[Metrics]) -> None:
        for earlier in self.folder.glob("events.out.tfevents.*"):
            earlier.unlink()
        # The purge makes a TensorBoard that is already open forget the earlier files too.
        self.writer = SummaryWriter(str(self.folder.absolute()), purge_step=0, flush_secs=10)
        for metrics in history:
            self.log(metrics)

    def log(self, metrics: Metrics) -> None:
        for name in metrics.keys() - {"step"}:
            self.writer.add_scalar(name, metrics[name], int(metrics["step"]))

    def close(self) -> None:
        self.writer.close()
