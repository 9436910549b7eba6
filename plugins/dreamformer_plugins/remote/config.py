import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from dreamformer_schemas.serving import ConnectorConfig


class PythonConfig(ConnectorConfig):
    """`--policy module:attribute`: a function, or an object with `reset` and `step`."""

    arguments: dict[str, Any] = {}
    """Each `--set policy.KEY=VALUE`, which the object gets as a keyword argument."""

    @classmethod
    def recognises(cls, address: str) -> bool:
        return re.fullmatch(r"(\w[\w.]*|[^:]+\.py):[^\W\d][\w.]*", address) is not None

    @classmethod
    def table(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return {"arguments": settings}


class WebSocketConfig(ConnectorConfig):
    """`--policy ws://HOST:PORT`: a server of DreamFormer's, vla-eval's or openpi's."""

    protocol: Literal["vla-eval", "openpi"] = "vla-eval"
    """The one that the server speaks. DreamFormer's server speaks vla-eval's."""
    timeout: float = Field(60, ge=0.01, le=86_400)
    """The seconds to wait for an answer, before the evaluation stops."""
    key_file: Path | None = None
    """A file that holds the server's key."""
    fields: tuple[str, ...] | None = None
    """What another maker's server is sent. By default, what it asks for or else every sensor."""
    rename: dict[str, str] = {}
    """For an openpi server, its key for each field that it does not take by name."""
    convert: bool = True
    """For a vla-eval server, use the sizes and units of vla-eval's client for this benchmark."""
    execute: PositiveInt | None = None
    """How many actions of a chunk to carry out before asking again. By default, all."""

    @classmethod
    def recognises(cls, address: str) -> bool:
        return address.startswith(("ws://", "wss://"))
