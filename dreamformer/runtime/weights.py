"""Tensors on disk, as safetensors."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from dreamformer_schemas.base import UserError


def serialise(tensors: Mapping[str, Tensor], **metadata: str) -> bytes:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(plain, metadata)


def tensor_digest(tensors: Mapping[str, Tensor]) -> str:
    hasher = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        hasher.update(name.encode())
        hasher.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def read_metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return dict(file.metadata() or {})


def step_of(path: Path) -> int:
    with _naming(path):
        return int(read_metadata(path)["step"])


def holds(path: Path, tensors: Mapping[str, Tensor], step: int) -> bool:
    """Whether the file has these values at this step. An earlier release's names may differ."""

    def values(named: Mapping[str, Tensor]) -> list[str]:
        return sorted(tensor_digest({"": tensor}) for tensor in named.values())

    try:
        return step_of(path) == step and values(safetensors.torch.load_file(path)) == values(
            tensors
        )
    except (FileNotFoundError, UserError):
        return False


def load_weights(model: nn.Module, path: Path) -> None:
    with _naming(path):
        model.load_state_dict(safetensors.torch.load_file(path))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise UserError(
            f"{path} is damaged, or does not fit the run's recipe ({str(error)[:300]}). Running "
            "its `train` command again restores it from the last checkpoint."
        ) from error
