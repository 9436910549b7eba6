"""What serving adds to a step, and a server's memory under many clients."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import loky
import numpy as np

from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer.runtime.workers import begin_worker
from dreamformer.serving.access import listen
from dreamformer.serving.client import Client
from dreamformer.serving.conversation import Served
from dreamformer.serving.server import running
from dreamformer_schemas.bench import Measurement, Speedup
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.serving import ArraySpec, PolicyCard

CLIENTS = 32
STEPS_PER_REPEAT, CROWDED_STEPS_PER_REPEAT = 200, 20

_held = ExitStack()  # the server, in its own process


class _Instant(Policy[None]):
    """It takes no time, so all of a step's time is the serving's."""

    def __init__(self, spec: DataSpec) -> None:
        self.fields, self.size = (*spec.cameras, *spec.vectors), spec.action_size

    def start(self, seed: int) -> None: ...

    def instruct(self, goal: Goal, carry: None) -> None: ...

    def act(self, observation: Observation, carry: None) -> tuple[Action, None]:
        return np.zeros(self.size, np.float32), None


def round_trip(spec: DataSpec, repeats: int) -> Speedup:
    """From the one-file client to a server in another process, and back."""
    rng = np.random.default_rng(0)
    seen = {k: rng.integers(256, size=f.shape).astype(f.dtype) for k, f in _fields(spec).items()}
    server = loky.ProcessPoolExecutor(1, initializer=begin_worker, initargs=(os.getpid(),))

    def steps(client: Client, count: int) -> list[float]:
        marks = [time.perf_counter()]
        for _ in range(count):
            client.step(seen, "wait")
            marks.append(time.perf_counter())
        return list(np.diff(marks))

    def cpu_seconds() -> float:
        return time.process_time() + float(server.submit(time.process_time).result())

    with ExitStack() as stack:
        stack.callback(server.shutdown, kill_workers=True)
        url = server.submit(_start, spec).result()
        clients = [stack.enter_context(closing(Client(url)))]
        steps(clients[0], STEPS_PER_REPEAT)
        began = cpu_seconds()
        times = steps(clients[0], STEPS_PER_REPEAT * repeats)
        figures = {
            "p99_ms": 1000 * float(np.quantile(times, 0.99)),
            "cpu_ms": 1000 * (cpu_seconds() - began) / len(times),
            "server_mb_with_1": server.submit(_resident_mb).result(),
        }
        clients += [stack.enter_context(closing(Client(url))) for _ in range(CLIENTS - 1)]
        threads = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        for when, rounds in (("", 1), ("_later", repeats)):
            list(threads.map(steps, clients, [CROWDED_STEPS_PER_REPEAT * rounds] * CLIENTS))
            figures[f"server_mb_with_{CLIENTS}{when}"] = server.submit(_resident_mb).result()
    size = sum(array.nbytes for array in seen.values())
    return Speedup(
        setting=f"one step of {size / 1000:.0f} kB on loopback, with a policy that takes no time",
        ours=Measurement(seconds=float(np.median(times))),
        figures=figures,
    )


def _fields(spec: DataSpec) -> dict[str, ArraySpec]:
    pictures = {k: ArraySpec(shape=(*size, 3), dtype="uint8") for k, size in spec.cameras.items()}
    return pictures | {k: ArraySpec(shape=(n,), dtype="float32") for k, n in spec.vectors.items()}


def _start(spec: DataSpec) -> str:
    card = PolicyCard(
        fields=_fields(spec),
        actions=spec.dimensions,
        step_rate=None,
        weights="",
        fingerprint="",
        training_step=None,
        keeps_history=False,
    )
    served = Served(_Instant(spec), card, spec)
    return _held.enter_context(running(served, listen("127.0.0.1", 0, False)))


def _resident_mb() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6
