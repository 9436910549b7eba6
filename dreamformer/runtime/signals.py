"""Requests to stop: Ctrl-C, and what a scheduler sends before it pre-empts a job."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
EXIT_RESUMABLE = 75  # EX_TEMPFAIL: the same command carries on


class Stopped(BaseException):
    """Work stopped on request, and can be resumed."""


@contextmanager
def on_stop_signal(respond: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # only it may set handlers
        yield
        return
    before = {number: signal.signal(number, lambda *_: respond()) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
