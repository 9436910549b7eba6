"""Training time: the wall clock, without the time in which the process does not run."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

TICK = 0.1  # seconds
LONGEST_WAIT = 0.5  # for a tick, on a busy machine


@contextmanager
def stopwatch(seconds: float) -> Iterator[Callable[[], float]]:
    """Yield a function that gives the time so far, counted on from `seconds`.

    No signal tells of SIGSTOP, a frozen container or a paused machine. So a thread reads the clock
    every tick, and a longer gap counts only as far as the process used the CPU in it.
    """
    reading, finished = threading.Lock(), threading.Event()
    wall, cpu = time.monotonic(), time.process_time()

    def read() -> float:
        nonlocal seconds, wall, cpu
        with reading:
            before, wall, cpu = (wall, cpu), time.monotonic(), time.process_time()
            seconds += min(wall - before[0], LONGEST_WAIT + cpu - before[1])
            return seconds

    def tick() -> None:
        while not finished.wait(TICK):
            read()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield read
    finally:
        finished.set()
        ticker.join()
