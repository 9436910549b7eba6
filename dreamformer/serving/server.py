"""A WebSocket server that speaks vla-eval's protocol at / and openpi's at /openpi."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from dreamformer.serving.access import has_key
from dreamformer.serving.conversation import Conversation, Served
from dreamformer.serving.shared import SharedPolicy
from dreamformer.serving.wire import LARGEST_MESSAGE, envelope, limit_sending, pack, unpack
from dreamformer_schemas.base import UserError

OPENPI = "/openpi"
HEALTH = {"/health": '{"status": "ok"}\n', "/healthz": "OK\n"}
MOST_CLIENTS = 256
PATIENCE = 10  # seconds, with a client that does not read its answers

log = logging.getLogger(__name__)
# websockets logs a traceback for each port scan and each health probe that hangs up.
_quiet = logging.Logger(__name__, logging.CRITICAL)


@contextmanager
def running(
    served: Served, listener: socket.socket, key: str | None = None, largest_batch: int = 1
) -> Iterator[str]:
    """Serve from other threads, and yield the URL."""
    limit_sending(listener, PATIENCE)
    # Not pings: vla-eval's client answers none while its simulator starts, which can take minutes.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    host, port, *_ = listener.getsockname()
    with (
        closing(SharedPolicy(served.policy, largest_batch)) as shared,
        serve(
            partial(_attend, replace(served, policy=shared)),
            sock=listener,
            process_request=partial(_admit, key),
            compression=None,
            ping_interval=None,
            close_timeout=1,
            max_size=LARGEST_MESSAGE,
            max_queue=1,
            logger=_quiet,
        ) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://[{host}]:{port}" if ":" in host else f"ws://{host}:{port}"


def _path(request: Request | None) -> str:
    return request.path.partition("?")[0].rstrip("/") if request else ""


def _admit(key: str | None, client: ServerConnection, request: Request) -> Response | None:
    path, headers = _path(request), request.headers
    if path in HEALTH:
        return client.respond(HTTPStatus.OK, HEALTH[path])
    if key and not any(has_key(each, key) for each in headers.get_all("Authorization")):
        return client.respond(HTTPStatus.UNAUTHORIZED, "This server needs its key.\n")
    if not key and "Origin" in headers:  # any web page can reach the loopback address
        return client.respond(HTTPStatus.FORBIDDEN, "A browser needs a server that has a key.\n")
    if path not in ("", OPENPI):
        return client.respond(HTTPStatus.NOT_FOUND, f"Connect to / or to {OPENPI}.\n")
    if len(client.server.connections) >= MOST_CLIENTS:
        return client.respond(HTTPStatus.SERVICE_UNAVAILABLE, f"It has {MOST_CLIENTS} clients.\n")
    return None


def _attend(served: Served, client: ServerConnection) -> None:
    speak = _speak_openpi if _path(client.request) == OPENPI else _speak_vla_eval
    with suppress(ConnectionClosed):
        speak(Conversation(served), client)


def _speak_vla_eval(conversation: Conversation, client: ServerConnection) -> None:
    for data in client:
        seq = 0
        try:
            message = unpack(data)
            kind, payload = str(message.get("type")), message.get("payload")
            seq = given if isinstance(given := message.get("seq"), int) else 0
            if not isinstance(payload, dict):
                raise UserError(f"A message needs a payload. openpi's clients connect to {OPENPI}.")
            if kind == "hello":
                reply = envelope("hello", conversation.greet(payload), seq)
            elif kind == "observation":
                reply = envelope("action", {"actions": conversation.act(payload)}, seq)
            elif kind in ("episode_start", "episode_end", "error"):
                conversation.session.reset()
                continue
            else:
                raise UserError(f"There is no type of message {kind[:40]!r}.")
        except Exception as error:
            reply = envelope("error", {"error": _explained(error)}, seq)
        client.send(reply)


def _speak_openpi(conversation: Conversation, client: ServerConnection) -> None:
    client.send(pack(conversation.greet({}), openpi=True))
    for data in client:
        try:
            began = time.perf_counter()
            actions = conversation.act(unpack(data))[None]
        except Exception as error:
            client.send(_explained(error))
            client.close(CloseCode.INTERNAL_ERROR)
            return
        timing = {"infer_ms": 1000 * (time.perf_counter() - began)}
        client.send(pack({"actions": actions, "server_timing": timing}, openpi=True))


def _explained(error: Exception) -> str:
    """It is logged too, since vla-eval's client does not show why a handshake was refused."""
    if isinstance(error, UserError):
        log.warning("A client was told: %a", str(error))
        return str(error)
    log.error("The policy failed on a client's message: %a", error)
    return f"The policy failed with {type(error).__name__}. The server's log has the cause."
