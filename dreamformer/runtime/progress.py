"""Progress on standard error: a bar with an estimate on a terminal, plain lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 20

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Report(Protocol):
    def __call__(self, done: float, note: str = "") -> None: ...


@contextmanager
def progress(title: str, total: float, done: float = 0, visible: bool = True) -> Iterator[Report]:
    """Yield a function to call with the amount of `total` done so far."""
    if not visible:
        yield lambda done, note="": None
        return
    if not console.is_terminal:
        yield _Lines(title, total, done)
        return
    columns = (
        TextColumn(title, markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=console, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total, note="")
        bar.update(task, completed=done)
        yield lambda done, note="": bar.update(task, completed=done, note=note)


class _Lines:
    def __init__(self, title: str, total: float, done: float) -> None:
        self.title, self.total, self.first = title, total, done
        self.began = self.printed = time.monotonic()

    def __call__(self, done: float, note: str = "") -> None:
        now = time.monotonic()
        if done <= self.first or (done < self.total and now - self.printed < SECONDS_BETWEEN_LINES):
            return
        self.printed = now
        left = timedelta(
            seconds=round((now - self.began) * (self.total - done) / (done - self.first))
        )
        console.print(f"{self.title}: {done / self.total:.0%}, {left} left  {note}".rstrip())
