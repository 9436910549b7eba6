"""Working time: the wall clock, without the time in which the process does not run."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

TICK = 0.1  # seconds
LONGEST_WAIT = 0.5  # for a tick, on a busy machine


class Clock:
    """Calling it gives the seconds so far."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._running, self._reading = seconds, True, threading.Lock()
        self._last = time.monotonic(), time.process_time()

    def __call__(self) -> float:
        with self._reading:
            (wall, cpu), now = self._last, (time.monotonic(), time.process_time())
            self._seconds += self._running * min(now[0] - wall, LONGEST_WAIT + now[1] - cpu)
            self._last = now
            return self._seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        self()
        self._running = False
        try:
            yield
        finally:
            self()
            self._running = True


@contextmanager
def stopwatch(seconds: float = 0) -> Iterator[Clock]:
    """Yield a clock that counts on from `seconds`.

    No signal tells of SIGSTOP, a frozen container or a paused machine. So a thread reads the clock
    every tick, and a longer gap counts only as far as the process used the CPU in it.
    """
    clock, finished = Clock(seconds), threading.Event()

    def tick() -> None:
        while not finished.wait(TICK):
            clock()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield clock
    finally:
        finished.set()
        ticker.join()
