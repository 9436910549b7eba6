"""Who may connect to a server."""

import base64
import hmac
import ipaddress
import re
import socket
from contextlib import suppress
from pathlib import Path

from dreamformer_schemas.base import UserError

MAKE_KEY = "Make one with `openssl rand -hex 16 > FILE`."


def read_key(path: Path, shortest: int = 1) -> str:
    """A key comes from a file, since any user of a machine can read a command line."""
    try:
        with path.expanduser().open(encoding="utf-8-sig") as file:
            key = file.read(4096).strip()
    except (OSError, ValueError) as error:
        raise UserError(f"The key file {path} cannot be read as UTF-8 text ({error}).") from None
    if not re.fullmatch(rf"[!-~]{{{shortest},1000}}", key):
        raise UserError(
            f"{path} must hold a key and nothing else: {shortest} to 1000 ASCII characters, with "
            f"no spaces. {MAKE_KEY}"
        )
    return key


def listen(host: str, port: int, may_be_reached: bool) -> socket.socket:
    """Unless it `may_be_reached` from other machines, `host` must be a loopback address."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (may_be_reached or ipaddress.ip_address(address[0]).is_loopback):
            raise UserError(
                f"Other machines can reach --host {host}. Give --key-file FILE, so that clients "
                f"need its key, or --trust-network if all of them may use the policy. {MAKE_KEY}"
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"The server cannot listen on {host}, port {port} ({error}). Choose another --host or "
            "--port."
        ) from None


def has_key(authorization: str, key: str) -> bool:
    """openpi's client sends `Api-Key KEY`, and any client sends `Basic` for ws://USER:KEY@HOST."""
    scheme, _, text = authorization.partition(" ")
    given = text.encode(errors="replace")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            given = base64.b64decode(given).partition(b":")[2]
    return hmac.compare_digest(given, key.encode())
