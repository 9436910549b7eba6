"""Files that are whole or absent, never half written, and that carry a format version."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel

from dreamformer.runtime.disks import writing
from dreamformer_schemas.base import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block has written it without error."""
    scratch = path.with_name(f".{uuid4().hex[:12]}.partial.{path.name}")
    try:
        with writing(path):
            yield scratch
            with scratch.open("rb") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def discard_partial(folder: Path) -> None:
    """Remove what killed writers left. Only the holder of the folder's lock may do this."""
    for path in folder.rglob(".*.partial.*"):
        path.unlink()


def write_json(path: Path, model: BaseModel) -> None:
    with replacing(path) as scratch:
        scratch.write_text(model.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read_json[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    try:
        return parse_versioned(path.read_bytes(), model, path)
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is damaged; restore it from a copy. {error}") from error


def parse_versioned[Model: BaseModel](text: str | bytes, model: type[Model], path: Path) -> Model:
    """The default of a `version` field is the newest that is known."""
    content, field = json.loads(text), model.model_fields.get("version")
    if field and isinstance(content, dict) and content.get("version", 0) > field.default:
        raise UserError(
            f"{path} has format version {content['version']}, and this DreamFormer reads up to "
            f"version {field.default}. Upgrade DreamFormer."
        )
    return model.model_validate(content)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
