"""The one training loop."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count

from torch import Tensor

from dreamformer.interfaces.algorithm import Batch, Sampler
from dreamformer.run import NOUNS, Run
from dreamformer.run.length import ended_by, share_done
from dreamformer.run.metrics import append_metrics, rewind_metrics
from dreamformer.runtime.progress import progress
from dreamformer.runtime.signals import Stopped, on_stop_signal
from dreamformer.runtime.weights import step_of
from dreamformer.training.checkpoints import Checkpoints
from dreamformer.training.learner import Learner
from dreamformer.training.loggers import Loggers
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import StageName, TrainingState

BATCHES_AHEAD = 2

log = logging.getLogger(__name__)


def is_finished(run: Run, stage: StageName) -> bool:
    """Whether the stage's saved weights are those of its last step."""
    return ended_by(run, stage, step_of(run.weights(stage)))


def prefetch(draw: Callable[[int], list[Batch]], first: int) -> Generator[list[Batch]]:
    """`draw(first)`, `draw(first + 1)` and so on, read while the update before them runs."""
    with ThreadPoolExecutor(BATCHES_AHEAD) as readers:
        ahead = deque(readers.submit(draw, first + i) for i in range(BATCHES_AHEAD))
        for number in count(first + BATCHES_AHEAD):
            yield ahead.popleft().result()
            ahead.append(readers.submit(draw, number))


class Loop:
    def __init__(self, run: Run, stage: StageName, learner: Learner) -> None:
        self.stage, self.learner = stage, learner
        self.config, self.processes = learner.config, learner.processes
        self.checkpoints = Checkpoints(run, stage, learner)
        self.metrics, self.loggers = run.metrics(stage), Loggers()
        self.state, self.phase = TrainingState(), (0.0, 1.0)

    @property
    def finished(self) -> bool:
        return self.has_reached(1)

    def has_reached(self, share: float) -> bool:
        return share_done(self.config, self.state) >= share

    def resume(self) -> None:
        if (step := self.processes.on_main(self.checkpoints.newest)) is not None:
            self.state = self.checkpoints.load(step)
            self.processes.wait()
            self.processes.on_main(lambda: self.checkpoints.publish(self.state))
            if self.processes.is_main:
                doing = "has finished at" if self.finished else "resumes from"
                log.info("The %s %s step %d.", NOUNS[self.stage], doing, step)
        self.processes.on_main(lambda: rewind_metrics(self.metrics, self.state.step))

    def train(
        self, training: Sampler, validation: Sampler | None, start: float = 0, end: float = 1
    ) -> None:
        """Train the phase between these shares. On a stop signal, save and raise `Stopped`."""
        config, stop, self.phase = self.config, threading.Event(), (start, end)
        batches = prefetch(partial(self.learner.draw, training), self.state.step)
        held_out = self.learner.draw(validation, 0) if validation else None
        began, saved_at, note = time.monotonic() - self.state.seconds, self.state.seconds, ""
        title, done = f"Training the {NOUNS[self.stage]}", share_done(config, self.state)
        with (
            on_stop_signal(stop.set),
            closing(batches),
            progress(title, 1, done, visible=self.processes.is_main) as report,
        ):
            while not self.has_reached(end):
                terms = self.learner.update(next(batches), self.state.step, self._phase_done())
                # Every process must make the same decisions below, so they share one clock.
                seconds, stopping = self.processes.largest(
                    [time.monotonic() - began, stop.is_set()]
                )
                self.state = TrainingState(step=self.state.step + 1, seconds=seconds)
                validating = self._due(config.validate_every)
                if validating or self._due(config.log_every):
                    note = f"loss {self._log(terms, held_out if validating else None):.4g}"
                overdue = seconds - saved_at >= 60 * config.checkpoint_minutes
                if stopping or overdue or self._due(config.checkpoint_every, config.snapshot_every):
                    self._finite(terms)
                    self._write(lambda: self.checkpoints.save(self.state))
                    saved_at = seconds
                done = share_done(config, self.state)
                report(min(1, done), f"step {self.state.step}  {note}")
                if stopping:
                    raise Stopped(f"Saved at step {self.state.step}.")
        if stop.is_set():
            raise Stopped(f"Saved at step {self.state.step}.")

    def _due(self, *intervals: int) -> bool:
        return self.has_reached(self.phase[1]) or any(self.state.step % n == 0 for n in intervals)

    def _phase_done(self) -> float:
        start, end = self.phase
        return (share_done(self.config, self.state) - start) / (end - start)

    def _log(self, terms: dict[str, Tensor], held_out: list[Batch] | None) -> float:
        line = {**self.state.model_dump(), **self._finite(terms)}
        if held_out:
            validated = self.learner.validate(held_out, self.state.step, self._phase_done())
            scores = self.learner.average(validated)
            line |= {f"validation/{name}": value for name, value in scores.items()}
        line = {name: value for name, value in line.items() if math.isfinite(value)}
        self._write(lambda: append_metrics(self.metrics, line))
        self.loggers.log(line)
        return float(line["loss"])

    def _finite(self, terms: dict[str, Tensor]) -> dict[str, float]:
        values = self.learner.average(terms)
        if not math.isfinite(values["loss"]):
            raise self._diverged()
        return values

    def _write(self, write: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                write()
            except FloatingPointError:
                raise self._diverged() from None
            except OSError as error:
                raise UserError(
                    f"Could not write to {self.metrics.parent} at step {self.state.step}: "
                    f"{error.strerror}. {self.checkpoints.fallback()} Free some space, then run "
                    "the command again."
                ) from error

        self.processes.on_main(attempt)

    def _diverged(self) -> UserError:
        return UserError(
            f"The loss or the weights were no longer finite by step {self.state.step}, so they "
            f"were not saved. {self.checkpoints.fallback()} Resume with --set "
            f"{self.stage}.precision=fp32, or start a new run with a lower learning rate."
        )
