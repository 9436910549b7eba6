"""One policy in this process, acting in batches for the simulators in the workers.

Only observations and actions cross between processes. Each worker's carry stays here, where it
may lie on a GPU.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Client, Connection, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dreamformer.interfaces.policy import Action, Goal, Observation, Policy

BATCH_WAIT = 0.005  # seconds for which a batch waits for the slower simulators
POLL = 0.1  # seconds between looks at whether to stop


class RemotePolicy(Policy[None]):
    """A worker's stand-in for the served policy."""

    def __init__(
        self, address: str, fields: tuple[str, ...], privileged: bool, keeps_history: bool
    ) -> None:
        self.fields, self.privileged, self.keeps_history = fields, privileged, keeps_history
        self._connection = Client(address)

    def start(self, seed: int) -> None:
        self._ask("start", seed)

    def instruct(self, goal: Goal, carry: None) -> None:
        self._ask("instruct", goal)

    def act(self, observation: Observation, carry: None) -> tuple[Action, None]:
        return self._ask("act", observation), None

    def _ask(self, method: str, argument: Any) -> Any:
        self._connection.send((method, argument))
        return self._connection.recv()


class _Server(threading.Thread):
    def __init__(self, policy: Policy[Any], listener: socket.socket) -> None:
        super().__init__(daemon=True)
        self.policy, self.listener = policy, listener
        self.carries: dict[Connection, Any] = {}
        self.stopping = threading.Event()
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            while not self.stopping.is_set():
                if asked := self._next_batch():
                    carries = [self.carries[worker] for worker in asked]
                    answers = self.policy.act_batch(list(asked.values()), carries)
                    for worker, (action, carry) in zip(asked, answers, strict=True):
                        self._reply(worker, action, carry)
        except Exception as error:
            self.error = error
        finally:  # hanging up ends the workers' jobs, so nobody waits for a server that has failed
            self.listener.close()
            for worker in self.carries:
                worker.close()

    def _next_batch(self) -> dict[Connection, Observation]:
        """Observations from every worker, or from those that come soon after the first."""
        asked: dict[Connection, Observation] = {}
        deadline = time.monotonic() + POLL
        while (left := deadline - time.monotonic()) > 0:
            silent = [worker for worker in self.carries if worker not in asked]
            if asked and not silent:
                break
            for ready in wait([self.listener, *silent], left):
                if not isinstance(ready, Connection):
                    self.carries[Connection(self.listener.accept()[0].detach())] = None
                elif (observation := self._receive(ready)) is not None:
                    asked[ready] = observation
                    deadline = min(deadline, time.monotonic() + BATCH_WAIT)
        return asked

    def _receive(self, worker: Connection) -> Observation | None:
        """Answer a worker, unless it asks for an action: then return its observation."""
        try:
            method, argument = worker.recv()
        except (EOFError, OSError):  # it died, and its chain goes to another
            del self.carries[worker]
            worker.close()
            return None
        if method == "act":
            return dict(argument)
        if method == "start":
            self._reply(worker, None, self.policy.start(argument))
        else:
            self._reply(worker, None, self.policy.instruct(argument, self.carries[worker]))
        return None

    def _reply(self, worker: Connection, action: Action | None, carry: Any) -> None:
        self.carries[worker] = carry
        with suppress(OSError):  # a dead worker is noticed at the next read
            worker.send(action)


@contextmanager
def serving(policy: Policy[Any]) -> Iterator[Callable[[], Policy[Any]]]:
    """Serve `policy`, and yield a function with which a worker makes its stand-in."""
    with TemporaryDirectory(prefix="dreamformer-") as private:
        address = str(Path(private) / "policy")
        server = _Server(policy, socket.create_server(address, family=socket.AF_UNIX))
        server.start()
        try:
            yield partial(
                RemotePolicy, address, policy.fields, policy.privileged, policy.keeps_history
            )
        finally:
            server.stopping.set()
            server.join()
            if server.error:
                raise server.error from None
