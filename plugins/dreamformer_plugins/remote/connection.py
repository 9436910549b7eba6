"""A connection to a policy server. Whatever goes wrong with it is an error, and never an action."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect

from dreamformer.interfaces.dialect import Payload
from dreamformer.serving.wire import LARGEST_MESSAGE, envelope, limit_sending, pack, unpack
from dreamformer_schemas.base import UserError

OTHER_PROTOCOL = "Set policy.protocol to the one that it speaks: vla-eval or openpi."


@dataclass(frozen=True)
class Address:
    url: str
    key: str | None
    timeout: float

    def __str__(self) -> str:
        """Without any key that the URL holds."""
        return f"The policy server at {urlsplit(self.url).netloc.rpartition('@')[2]}"


class Connection:
    def __init__(self, address: Address) -> None:
        self.address, self._seq, held = address, 0, ExitStack()
        with self._explaining("cannot be reached"):
            self._server = held.enter_context(
                connect(
                    address.url,
                    additional_headers={"Authorization": f"Api-Key {address.key}"}
                    if address.key
                    else {},
                    proxy=None,
                    compression=None,
                    open_timeout=address.timeout,
                    ping_interval=None,  # a server may answer none while its model is busy
                    close_timeout=1,
                    max_size=LARGEST_MESSAGE,
                )
            )
        limit_sending(self._server.socket, address.timeout)
        self.close = weakref.finalize(self, held.close)

    def tell(self, kind: str, payload: Payload) -> None:
        """Send one of vla-eval's messages."""
        self._seq += 1
        with self._explaining("has gone"):
            self._server.send(envelope(kind, payload, self._seq))

    def ask(self, kind: str, payload: Payload) -> Payload:
        self.tell(kind, payload)
        reply = self.receive()
        if not isinstance(answer := reply.get("payload"), dict):
            raise UserError(f"{self.address} does not answer as vla-eval's do. {OTHER_PROTOCOL}")
        if reply.get("type") == "error":
            raise self._reported(answer.get("error"))
        if reply.get("seq") != self._seq:
            raise UserError(f"{self.address} answered another message than the last one.")
        return answer

    def infer(self, observation: Payload) -> Payload:
        """openpi's one request."""
        with self._explaining("has gone"):
            self._server.send(pack(observation, openpi=True))
        return self.receive()

    def receive(self) -> Payload:
        with self._explaining("has gone"):
            data = self._server.recv(self.address.timeout)
        if isinstance(data, str):
            raise self._reported(data)
        try:
            return unpack(data)
        except UserError as error:
            raise UserError(f"{self.address} sent something that cannot be read. {error}") from None

    def _reported(self, error: object) -> UserError:
        text = "".join(c for c in str(error)[-2000:] if c.isprintable() or c == "\n")
        return UserError(f"{self.address} reports an error: {text}")

    @contextmanager
    def _explaining(self, trouble: str) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise UserError(
                f"{self.address} did not answer in {self.address.timeout:g} s. Restart it, or if "
                "it is only slow, add --set policy.timeout=SECONDS."
            ) from None
        except InvalidStatus as error:
            locked = error.response.status_code in (401, 403)
            remedy = "Give its key with --set policy.key_file=FILE." if locked else "Check the URL."
            raise UserError(f"{self.address} turned us away ({error}). {remedy}") from None
        except (OSError, EOFError, WebSocketException) as error:
            raise UserError(
                f"{self.address} {trouble} ({error}). Check that it is running."
            ) from None
