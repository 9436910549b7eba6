"""Messages as vla-eval and openpi write them: msgpack, with arrays as maps. Nothing is pickled."""

import io
import re
import socket
import struct
import time
from functools import partial
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dreamformer.interfaces.dialect import Payload
from dreamformer_schemas.base import UserError

LARGEST_MESSAGE = 32_000_000  # bytes, as sent and again once its pictures are decoded
MOST_VALUES = 20_000  # outside arrays
LONGEST_KEY = 200  # an outer key is repeated in the name of each field under it
PLAIN_DTYPE = re.compile(r"[<>|=]?[a-zA-Z?][a-z0-9_]{0,11}")  # NumPy parses a whole language
PROTOCOL_VERSION = 1


def pack(message: Payload, *, openpi: bool = False) -> bytes:
    return bytes(msgpack.packb(message, default=partial(_as_map, openpi=openpi)))


def envelope(kind: str, payload: Payload, seq: int) -> bytes:
    """One of vla-eval's messages."""
    return pack({"type": kind, "payload": payload, "seq": seq, "timestamp": time.time()})


def _as_map(array: NDArray[Any], openpi: bool) -> dict[Any, Any]:
    parts = {"data": array.tobytes(), "dtype": array.dtype.str, "shape": array.shape}
    return {k.encode() if openpi else k: v for k, v in (parts | {"__ndarray__": True}).items()}


def unpack(data: bytes | str) -> Payload:
    if isinstance(data, str):
        raise UserError("A message must be binary msgpack, and this one is text.")
    reader = _Reader()
    try:
        message = msgpack.unpackb(
            data,
            object_hook=reader.read_map,
            list_hook=reader.count,
            max_array_len=MOST_VALUES,
            max_map_len=MOST_VALUES,
            max_ext_len=0,
        )
    except UserError:
        raise
    except Exception as error:  # msgpack, NumPy and each of Pillow's decoders have their own
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise UserError(f"The message is not msgpack with whole arrays ({cause}).") from None
    if not isinstance(message, dict):
        raise UserError("A message must be a msgpack map.")
    return message


class _Reader:
    """Counts what one message unpacks to, since a few bytes can stand for a great many."""

    def __init__(self) -> None:
        self.values, self.picture_bytes = 0, 0

    def count(self, container: Any) -> Any:
        self.values += 1 + len(container)
        if self.values > MOST_VALUES:
            raise UserError(f"A message may hold {MOST_VALUES:,} values. Send arrays as arrays.")
        return container

    def read_map(self, given: dict[Any, Any]) -> Any:
        if any(len(key) > LONGEST_KEY for key in given):
            raise UserError(f"A key may have {LONGEST_KEY} characters. Send shorter ones.")
        parts = {k.decode() if isinstance(k, bytes) else k: v for k, v in self.count(given).items()}
        if "__image__" in parts and parts["format"] != "raw":
            return self._picture(parts["data"])
        if "__ndarray__" in parts or "__image__" in parts:
            if not (isinstance(name := parts["dtype"], str) and PLAIN_DTYPE.fullmatch(name)):
                raise UserError("An array's dtype must be a plain one, such as <f4 or uint8.")
            if (dtype := np.dtype(name)).kind not in "biuf":
                raise UserError(f"An array must hold numbers, and one holds {dtype.name}.")
            return np.frombuffer(parts["data"], dtype).reshape(parts["shape"])
        return parts["data"] if "__npgeneric__" in parts else parts

    def _picture(self, data: bytes) -> NDArray[Any]:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG")) as picture:
            self.picture_bytes += 3 * picture.width * picture.height
            if self.picture_bytes > LARGEST_MESSAGE:
                raise UserError("A message's pictures may decode to 32 MB. Send smaller ones.")
            return np.asarray(picture)


def limit_sending(sock: socket.socket, seconds: float) -> None:
    """websockets has no timeout for sending, and a peer that stops reading would block it."""
    limit = struct.pack("ll", *divmod(round(seconds * 1e6), 1_000_000))
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
