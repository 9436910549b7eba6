"""Reading members of a huge zip.

`zipfile` keeps an object for each entry: for CALVIN's 1.9 million, a gigabyte in every worker.
This reader hands out plain numbers, and keeps no file open, so any thread may use it.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from dreamformer_schemas.base import UserError

Member = tuple[int, int, int, int, int]  # offset, packed size, size, CRC-32, method

END = struct.Struct("<4s6xHLL2x")
END_64 = struct.Struct("<4s28xQQQ")
LOCATOR_64 = struct.Struct("<4s4xQ4x")
ENTRY = struct.Struct("<4s4xHH4xLLLHHH8xL")
LOCAL = struct.Struct("<4s22xHH")
FIELD = struct.Struct("<HH")
IN_ZIP64 = 0xFFFFFFFF
STORED, DEFLATED = 0, 8


def members(path: Path) -> Iterator[tuple[str, Member]]:
    """Each member's name, and what `read_member` needs."""
    with path.open("rb", buffering=1 << 20) as file:
        try:
            start, stop = _directory(file)
            file.seek(start)
            while start < stop:
                entry = ENTRY.unpack(file.read(ENTRY.size))
                mark, flags, method, crc, packed, size, named, extra, comment, offset = entry
                if mark != b"PK\1\2":
                    raise ValueError("its directory is broken")
                rest = file.read(named + extra + comment)
                start += ENTRY.size + len(rest)
                if IN_ZIP64 in (size, packed, offset):
                    size, packed, offset = _widened(rest[named:], [size, packed, offset])
                name = rest[:named].decode(errors="replace").replace("\\", "/")
                if flags & 1 or method not in (STORED, DEFLATED):
                    raise UserError(
                        f"{path} is encrypted, or packed with a method other than deflate. "
                        f"Unpack it, and name the folder."
                    )
                yield name, (offset, packed, size, crc, method)
        except (ValueError, OverflowError, struct.error) as error:
            raise UserError(
                f"{path} is truncated or not a zip ({error}). Finish or repeat its download, and "
                f"compare its SHA-256 with the published one."
            ) from error


def read_member(path: Path, member: Member, limit: int) -> bytes:
    """Raises ValueError if the member is damaged, or longer than `limit`."""
    offset, packed, size, crc, method = member
    if max(packed, size) > limit:
        raise ValueError(f"it claims {max(packed, size):,} bytes, and the limit is {limit:,}")
    try:
        with path.open("rb") as file:
            file.seek(offset)
            mark, named, extra = LOCAL.unpack(file.read(LOCAL.size))
            file.seek(named + extra, os.SEEK_CUR)
            data = file.read(packed)
        if method == DEFLATED:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size + 1)
    except (struct.error, zlib.error) as error:
        raise ValueError(str(error)) from error
    if mark != b"PK\3\4" or len(data) != size or zlib.crc32(data) != crc:
        raise ValueError("its checksum is wrong")
    return data


def _directory(file: BinaryIO) -> tuple[int, int]:
    """Where the central directory starts and stops."""
    length = file.seek(0, os.SEEK_END)
    tail_start = file.seek(max(0, length - 0xFFFF - END.size - LOCATOR_64.size))
    tail = file.read()
    end = tail.rfind(b"PK\5\6")
    if end < 0:
        raise ValueError("it does not end in a directory")
    _, _, size, start = END.unpack_from(tail, end)
    stop = tail_start + end
    locator = tail[max(0, end - LOCATOR_64.size) : end]
    if locator.startswith(b"PK\6\7"):
        stop = file.seek(min(LOCATOR_64.unpack(locator)[1], length))
        _, _, size, start = END_64.unpack(file.read(END_64.size))
    # A frame is a zip too, so a download that was cut short often ends in a frame's directory.
    if start + size != stop:
        raise ValueError("it does not end in its own directory")
    return start, stop


def _widened(extra: bytes, values: list[int]) -> list[int]:
    """Replace the values that did not fit 32 bits by those of the ZIP64 field."""
    place = 0
    while (field := FIELD.unpack_from(extra, place))[0] != 1:
        place += FIELD.size + field[1]
    wide = iter(struct.unpack_from(f"<{values.count(IN_ZIP64)}q", extra, place + FIELD.size))
    return [next(wide) if value == IN_ZIP64 else value for value in values]
