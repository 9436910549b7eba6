"""A client for `dreamformer serve`. It needs Python 3.8, NumPy, msgpack and websockets 13."""

from __future__ import annotations

import errno
import socket
import struct
import sys
import time
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlsplit

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect


class Client:
    """One robot's connection. `info` has the policy's `fields`, `actions` and `step_rate`."""

    hello: dict[str, Any] = {}

    def __init__(
        self, url: str = "ws://127.0.0.1:8000", key: str | None = None, timeout: float = 30
    ) -> None:
        self.timeout, self._seq, self._open = timeout, 0, ExitStack()
        # With a socket of its own, no proxy that the environment names sees the pictures.
        address = urlsplit(url)
        port = address.port or (443 if address.scheme == "wss" else 80)
        sock = socket.create_connection((address.hostname, port), timeout)
        sock.settimeout(None)
        _limit_sending(sock, timeout or 0)
        headers = {"Authorization": f"Api-Key {key.strip()}"} if key else {}
        self._server = self._open.enter_context(
            connect(url, sock=sock, additional_headers=headers, compression=None, close_timeout=0)
        )
        self.info = self._ask("hello", {"protocol_version": 1, **self.hello})
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        """The next step begins an episode. With no seed, one follows from its observation."""
        self._first = {"reset": True, "seed": seed}

    def step(self, obs: dict[str, Any], goal: str) -> Any:
        """The next action, in the robot's own units. It raises TimeoutError if none comes."""
        given = self._ask("observation", {**obs, **self._first, "task_description": goal})
        self._first = {}
        return np.frombuffer(given["actions"]["data"], given["actions"]["dtype"]).copy()

    def close(self) -> None:
        self._open.close()

    def _ask(self, kind: str, payload: dict[str, Any]) -> Any:
        self._seq += 1
        message = {"type": kind, "payload": payload, "seq": self._seq, "timestamp": time.time()}
        data = msgpack.packb(message, default=_as_map)
        try:
            self._server.send(data)
            reply = msgpack.unpackb(self._server.recv(self.timeout))
        except BaseException as error:
            self.close()  # or a late action would be taken for the next one
            stalled = getattr(error.__cause__, "errno", None) in (errno.EAGAIN, errno.ETIMEDOUT)
            if isinstance(error, ConnectionClosed) and stalled:
                raise TimeoutError("The server has stopped reading.") from error
            raise
        if reply["type"] == "error":
            raise RuntimeError(reply["payload"]["error"])
        return reply["payload"]


class CalvinModel(Client):
    """The `CustomModel` of CALVIN's evaluator. It takes `calvin_env`'s raw observations."""

    hello = {"benchmark": "calvin", "convert": False}

    def step(self, obs: dict[str, Any], goal: str) -> Any:
        seen = {**obs, **obs.get("rgb_obs", {})}
        action = super().step({name: seen[name] for name in self.info["fields"]}, goal)
        action[-1] = 1 if action[-1] > 0 else -1
        return action


def _limit_sending(sock: socket.socket, seconds: float) -> None:
    """websockets has no timeout for sending, and a server that stops reading would block it."""
    timeval = struct.pack("ll", *divmod(round(seconds * 1e6), 1_000_000))
    limit = struct.pack("L", round(seconds * 1e3)) if sys.platform == "win32" else timeval
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)


def _as_map(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"An observation cannot hold a {type(value).__name__} of {array.dtype}.")
    parts = {"data": array.tobytes(), "dtype": array.dtype.str, "shape": array.shape}
    return {"__ndarray__": True, **parts}
