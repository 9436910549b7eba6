"""The one training loop."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count

from torch import Tensor, nn

from dreamformer.interfaces.algorithm import MAIN, Batch, Sampler
from dreamformer.run import NOUNS, Run
from dreamformer.run.metrics import append_metrics, rewind_metrics
from dreamformer.runtime.clock import stopwatch
from dreamformer.runtime.progress import progress
from dreamformer.runtime.signals import Stopped, on_stop_signal, raise_stopped
from dreamformer.training.checkpoints import Checkpoints
from dreamformer.training.learner import Learner
from dreamformer.training.loggers import Loggers
from dreamformer.training.memory import peak_memory
from dreamformer.training.schedule import Schedule
from dreamformer.training.status import Monitor
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import StageName, TrainingState

BATCHES_AHEAD = 2

log = logging.getLogger(__name__)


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
        self.saved_config = (run.opened or run).config(stage)
        self.checkpoints = Checkpoints(run, stage, learner)
        self.metrics, self.loggers = run.metrics(stage), Loggers()
        self.schedule = Schedule(learner.config, learner.algorithm.phases())
        self.state = self.schedule.take_up(TrainingState())
        self.preview: Callable[[nn.Module, TrainingState], None] | None = None
        """Shown the model after each checkpoint, in the main process."""

    @property
    def phase(self) -> str | None:
        """That of the next update; none once the stage has finished."""
        return self.schedule.next_phase(self.state)

    def resume(self) -> None:
        if (step := self.processes.on_main(self.checkpoints.newest)) is not None:
            self.state = self.schedule.take_up(self.checkpoints.load(step), self.saved_config)
            self.processes.wait()
            self.processes.on_main(lambda: self.checkpoints.publish(self.state))
            if self.processes.is_main:
                doing = "resumes from" if self.phase else "has finished at"
                log.info("The %s %s step %d.", NOUNS[self.stage], doing, step)
        self.processes.on_main(lambda: rewind_metrics(self.metrics, self.state.step))

    def train(self, phase: str, training: Sampler, validation: Sampler | None) -> None:
        """Train until the phase is over. On a stop signal, save and raise `Stopped`."""
        config, stop, over = self.config, threading.Event(), False
        batches = prefetch(partial(self.learner.draw, training), self.state.step)
        held_out = self.learner.draw(validation, 0) if validation else None
        saved_at, note = self.state.seconds, ""
        monitor, visible = Monitor(self.metrics.parent, self.state), self.processes.is_main
        title = f"Training the {NOUNS[self.stage]}" + f" ({phase})" * (phase != MAIN)
        with (
            on_stop_signal(stop.set),
            closing(batches),
            stopwatch(self.state.seconds) as clock,
            progress(title, 1, self._done(), visible, clock) as report,
        ):
            while not over:
                done = self.schedule.share_done(self.state, phase)
                terms = self.learner.update(next(batches), self.state.step, done, phase)
                # Every process must make the same decisions below, so they share one clock. It is
                # the slowest, since a process that waits for a suspended one is still running.
                negated, stopping = self.processes.largest([-clock(), stop.is_set()])
                self.state = self.schedule.advance(self.state, phase, -negated)
                over = self.phase != phase
                validating = over or self._due(config.validate_every)
                if over or stopping or monitor.is_due(self.state):
                    monitor.measure(self.state, peak_memory(self.processes))
                    self._write(monitor.write)
                    note = monitor.note(self.learner.average(terms))
                if validating or self._due(config.log_every):
                    self._log(terms, held_out if validating else None, phase)
                overdue = self.state.seconds - saved_at >= 60 * config.checkpoint_minutes
                due = self._due(config.checkpoint_every) or self._due(config.snapshot_every)
                if over or stopping or overdue or due:
                    self._finite(terms)
                    self._write(lambda: self.checkpoints.save(self.state))
                    saved_at = self.state.seconds
                    with clock.paused():
                        self.processes.on_main(lambda: self._preview(stop))
                report(self._done(), f"step {self.state.step}: {note}")
                if stopping:
                    raise Stopped(f"Saved at step {self.state.step}.")
        if stop.is_set():
            raise Stopped(f"Saved at step {self.state.step}.")

    def _due(self, interval: int) -> bool:
        return self.state.step % interval == 0

    def _done(self) -> float:
        return min(1, self.state.share_done(self.config))

    def _log(self, terms: dict[str, Tensor], held_out: list[Batch] | None, phase: str) -> None:
        line = {"step": self.state.step, "seconds": self.state.seconds, **self._finite(terms)}
        if held_out:
            done = self.schedule.share_done(self.state, phase)
            validated = self.learner.validate(held_out, self.state.step, done, phase)
            scores = self.learner.average(validated)
            line |= {f"validation/{name}": value for name, value in scores.items()}
        line = {name: value for name, value in line.items() if math.isfinite(value)}
        self._write(lambda: append_metrics(self.metrics, line))
        self.loggers.log(line)

    def _preview(self, stop: threading.Event) -> None:
        """It may take minutes, so a stop signal ends it at once."""
        try:
            with on_stop_signal(raise_stopped):
                if self.preview and not stop.is_set():
                    self.preview(self.learner.algorithm.model, self.state)
        except Stopped:
            stop.set()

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
