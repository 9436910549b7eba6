"""One policy in this process, acting in batches for the simulators in the workers.

Only observations and actions cross between processes. Each worker's carry stays here, where it
may lie on a GPU.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Client, Connection
from tempfile import TemporaryDirectory
from typing import Any

from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer.serving.shared import SharedPolicy


class RemotePolicy(Policy[bool]):
    """A worker's stand-in for the served policy. Its carry is whether that will look next."""

    def __init__(
        self, address: str, fields: tuple[str, ...], privileged: bool, keeps_history: bool
    ) -> None:
        self.fields, self.privileged, self.keeps_history = fields, privileged, keeps_history
        self._connection = Client(address)

    def start(self, seed: int) -> bool:
        return self._ask("start", seed)[1]

    def instruct(self, goal: Goal, carry: bool) -> bool:
        return self._ask("instruct", goal)[1]

    def looks(self, carry: bool) -> bool:
        return carry

    def act(self, observation: Observation, carry: bool) -> tuple[Action, bool]:
        return self._ask("act", observation)

    def _ask(self, method: str, argument: Any) -> tuple[Any, bool]:
        self._connection.send((method, argument))
        action, looks = self._connection.recv()
        return action, looks


def _accept(listener: socket.socket, attend: Callable[[Connection], None]) -> None:
    with suppress(OSError):  # the listener has been shut down
        while True:
            worker = Connection(listener.accept()[0].detach())
            threading.Thread(target=attend, args=(worker,), daemon=True).start()


def _attend(policy: Policy[Any], errors: list[Exception], worker: Connection) -> None:
    """Hanging up ends the worker's job, so it does not wait for a policy that has failed."""
    carry = None
    with worker, suppress(EOFError, OSError):  # it died, and its chain goes to another
        while True:
            action, (method, argument) = None, worker.recv()
            try:
                if method == "start":
                    carry = policy.start(argument)
                elif method == "instruct":
                    carry = policy.instruct(argument, carry)
                else:
                    action, carry = policy.act(argument, carry)
                looks = policy.looks(carry)
            except Exception as error:
                errors.append(error)
                return
            worker.send((action, looks))


@contextmanager
def serving(policy: Policy[Any]) -> Iterator[Callable[[], Policy[Any]]]:
    """Serve `policy`, and yield a function with which a worker makes its stand-in."""
    errors: list[Exception] = []
    with (
        TemporaryDirectory(prefix="dreamformer-") as private,
        socket.create_server(address := f"{private}/policy", family=socket.AF_UNIX) as listener,
        closing(SharedPolicy(policy)) as shared,
    ):
        attend = partial(_attend, shared, errors)
        threading.Thread(target=_accept, args=(listener, attend), daemon=True).start()
        try:
            yield partial(
                RemotePolicy, address, policy.fields, policy.privileged, policy.keeps_history
            )
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # closing it would not end `accept`
            if errors:
                raise errors[0] from None
