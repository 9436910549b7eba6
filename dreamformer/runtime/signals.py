"""Requests to stop: Ctrl-C, and what a scheduler sends before it pre-empts a job."""

import inspect
import os
import signal
import threading
import traceback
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
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)  # any that came during start-up
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def sparing_children() -> Iterator[None]:
    """Processes started here never get SIGUSR1, which a scheduler sends to a job's every one."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def raise_stopped() -> None:
    """Raise `Stopped`, a little later if an import or a finaliser would swallow it or crash."""
    running = (frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe()))
    if not any("<frozen importlib" in c.co_filename or c.co_name == "__del__" for c in running):
        raise Stopped
    again = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1))
    again.daemon = True
    again.start()
