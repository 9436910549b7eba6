"""Computing on cores that other programs want too.

Between two operators, torch's threads spin for milliseconds. That is fastest on an idle machine,
and ruinous on a busy one, where the thread that they wait for needs the core that they spin on.
Fewer threads would change the result's last bits, and `OMP_WAIT_POLICY` holds for a process's whole
life. So they spin while they are alone, and sleep while they are not.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path

import torch

STAT, THREADS = Path("/proc/stat"), Path("/proc/self/task")
INTERVAL = 0.5  # seconds
CROWDED, CALM = 0.3, 0.15  # cores that are wanted beyond those that there are


@contextmanager
def sharing_cores(device: torch.device) -> Iterator[None]:
    """For work on this thread that starts no process, which would inherit its cores."""
    team, finished = torch.get_num_threads(), threading.Event()
    cores = sorted(os.sched_getaffinity(0)) if device.type == "cpu" and STAT.exists() else []
    if not 1 < team <= len(cores):
        yield
        return
    watcher = threading.Thread(
        target=_watch, args=(threading.get_native_id(), team, cores, finished), daemon=True
    )
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _watch(leader: int, team: int, cores: list[int], finished: threading.Event) -> None:
    with ExitStack() as measures:
        crowded, before = False, (time.monotonic(), _used_by_others(cores))
        while not finished.wait(INTERVAL):
            now = time.monotonic(), _used_by_others(cores)
            excess, before = (now[1] - before[1]) / (now[0] - before[0]) + team - len(cores), now
            if crowded and excess < CALM:
                crowded = False
                measures.close()
            elif not crowded and excess > CROWDED:
                crowded = True
                measures.enter_context(_sleeping(team, len(cores)))
                measures.enter_context(_apart(leader, team, cores))


def _used_by_others(cores: list[int]) -> float:
    """Seconds of these cores' time, since some moment in the past."""
    names, ticks = {f"cpu{core}" for core in cores}, 0
    for name, *counts in map(str.split, STAT.read_text().splitlines()):
        if name in names:
            ticks += sum(map(int, counts[:3]))  # user, nice and system
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


@contextmanager
def _sleeping(team: int, cores: int) -> Iterator[None]:
    """GNU OpenMP hardly spins once it has more threads than cores, so this adds idle teams."""
    count = (cores - team) // (team - 1) + 1
    ready, over = threading.Barrier(count + 1), threading.Event()

    def idle() -> None:
        torch.zeros(1 << 17, device="cpu").add_(1)  # a team lives as long as the thread it serves
        ready.wait()
        over.wait()

    leaders = [threading.Thread(target=idle, daemon=True) for _ in range(count)]
    for each in leaders:
        each.start()
    ready.wait()
    try:
        yield
    finally:
        over.set()
        for each in leaders:
            each.join()


@contextmanager
def _apart(leader: int, team: int, cores: list[int]) -> Iterator[None]:
    """Keep a team's threads off each other's cores.

    Linux often wakes a thread on its waker's core, and oneDNN's convolutions then spin at barriers
    of their own for whole time slices. A team's threads were made in a row, so they get a set each.
    """
    shares = [cores[first::team] for first in range(team)]
    others = sorted(_threads() - {leader})
    before = {}
    for thread, share in [(leader, shares[0]), *zip(others, cycle(shares[1:]))]:
        with suppress(OSError):  # it may have ended
            before[thread] = os.sched_getaffinity(thread)
            os.sched_setaffinity(thread, share)
    try:
        yield
    finally:
        for thread in _threads():
            with suppress(OSError):
                os.sched_setaffinity(thread, before.get(thread, cores))


def _threads() -> set[int]:
    return {int(path.name) for path in THREADS.iterdir()}
