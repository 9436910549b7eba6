"""Progress on standard error: a bar with an estimate on a terminal, plain lines in a log."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta
from typing import Protocol

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from dreamformer.runtime.clock import Clock, stopwatch

SECONDS_BETWEEN_LINES = 20

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_hidden = ContextVar("hidden", default=False)


class Report(Protocol):
    def __call__(self, done: float, note: str = "") -> None: ...


@contextmanager
def progress(
    title: str, total: float, done: float = 0, visible: bool = True, clock: Clock | None = None
) -> Iterator[Report]:
    """Yield a function to call with the amount of `total` done so far."""
    if not visible or _hidden.get():
        yield lambda done, note="": None
        return
    timing: AbstractContextManager[Clock] = nullcontext(clock) if clock else stopwatch()
    with timing as now:
        if not console.is_terminal:
            yield _Lines(title, total, done, now)
            return
        columns = TextColumn(title, markup=False), BarColumn(), TaskProgressColumn()
        left = TimeRemainingColumn(elapsed_when_finished=True)
        with _Bar(*columns, left, console=console, refresh_per_second=2, get_time=now) as bar:
            task = bar.add_task(title, total=total, note="")
            bar.update(task, completed=done)
            yield lambda done, note="": bar.update(task, completed=done, note=note)


@contextmanager
def without_progress() -> Iterator[None]:
    """For work that is done in the middle of other work."""
    before = _hidden.set(True)
    try:
        yield
    finally:
        _hidden.reset(before)


class _Bar(Progress):
    def get_renderables(self) -> Iterator[RenderableType]:
        """A note goes under the bar, where it has room."""
        yield from super().get_renderables()
        notes = (task.fields["note"] for task in self.tasks)
        yield from (Text(note, no_wrap=False, overflow="fold") for note in notes if note)


class _Lines:
    def __init__(self, title: str, total: float, done: float, clock: Clock) -> None:
        self.title, self.total, self.first, self.clock = title, total, done, clock
        self.began = self.printed = clock()

    def __call__(self, done: float, note: str = "") -> None:
        now = self.clock()
        if done <= self.first or (done < self.total and now - self.printed < SECONDS_BETWEEN_LINES):
            return
        self.printed = now
        left = timedelta(
            seconds=round((now - self.began) * (self.total - done) / (done - self.first))
        )
        console.print(f"{self.title}: {done / self.total:.0%}, {left} left  {note}".rstrip())
