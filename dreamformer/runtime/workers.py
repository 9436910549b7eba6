"""Independent jobs on worker processes, which may crash without losing a job."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, as_completed
from typing import Any

import loky

from dreamformer.runtime.garbage import collect_less
from dreamformer.runtime.signals import sparing_children
from dreamformer_schemas.base import UserError

ATTEMPTS = 3
# One thread each: the workers share the cores, and a result must not depend on their number.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

log = logging.getLogger(__name__)
_worker: dict[str, Any] = {}


def usable_cores() -> int:
    return int(loky.cpu_count())


def run_jobs[Job, Result](
    prepare: Callable[[], Callable[[Job], Result]], jobs: Iterable[Job], workers: int | None = None
) -> Generator[tuple[Job, Result]]:
    """Yield each job with its result as it finishes.

    Each worker calls `prepare` once, for the function that does its jobs. If a worker dies, the
    unfinished jobs go to new workers. An exception that a job raises is raised here.
    """
    waiting = dict(enumerate(jobs))
    fruitless = 0
    while waiting:
        count = min(workers or usable_cores(), len(waiting))
        with sparing_children():  # loky's resource tracker
            pool = loky.ProcessPoolExecutor(
                count, initializer=_begin, initargs=(os.getpid(), prepare), env=ONE_THREAD
            )
        try:
            with sparing_children():
                futures = {pool.submit(_work, job): key for key, job in waiting.items()}
            for future in as_completed(futures):
                result = future.result()
                fruitless = 0
                yield waiting.pop(futures.pop(future)), result
        except BrokenExecutor as error:
            fruitless += 1
            if fruitless == ATTEMPTS:
                raise UserError(
                    f"Worker processes died {ATTEMPTS} times in a row. If memory ran out, use "
                    f"fewer --workers. {error}"
                ) from error
            log.warning("A worker died; its work will be done again.")
        finally:
            pool.shutdown(kill_workers=True)


def _begin(parent: int, prepare: Callable[[], Any]) -> None:
    begin_worker(parent)
    _worker["prepare"] = prepare


def begin_worker(parent: int) -> None:
    for number in (signal.SIGINT, signal.SIGUSR1):  # these are the parent's to answer
        signal.signal(number, signal.SIG_IGN)
    os.dup2(2, 1)  # simulators print from C, and standard output may be a JSON document
    collect_less()
    die_with(parent)


def die_with(parent: int) -> None:
    """End this process once its parent has gone, even if `kill -9` took it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _work(job: Any) -> Any:
    if "work" not in _worker:  # not in `_begin`, where an error would look like a crash
        _worker["work"] = _worker["prepare"]()
        gc.freeze()  # loky collects between jobs, and would walk all of torch's objects each time
    return _worker["work"](job)
