"""Named arrays in one file, with a versioned header that describes them."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dreamformer.runtime.files import parse_versioned, replacing
from dreamformer_schemas.base import UserError


class DamagedFile(UserError):
    pass


def write_arrays(path: Path, arrays: dict[str, NDArray[Any]], header: BaseModel) -> None:
    contiguous = {name: array.copy(order="C") for name, array in arrays.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(contiguous, metadata={"header": header.model_dump_json()}))


def read_arrays[Model: BaseModel](
    path: Path, header: type[Model]
) -> tuple[dict[str, NDArray[Any]], Model]:
    try:
        with safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
            return arrays, parse_versioned(file.metadata()["header"], header, path)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged; restore it from a copy. {error}") from error
