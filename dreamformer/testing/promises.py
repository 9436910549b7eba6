"""The assertions that the contracts share."""

from collections.abc import Callable, Sequence
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from dreamformer.interfaces.losses import Losses
from dreamformer.runtime.weights import serialise


def require(kept: object, promise: str) -> None:
    if not kept:
        raise AssertionError(promise)


def require_shape(values: Any, shape: Sequence[int], name: str) -> None:
    found, wanted = tuple(values.shape), tuple(shape)
    require(found == wanted, f"{name} must have the shape {wanted}, and has {found}")
    require(torch.as_tensor(values).isfinite().all(), f"{name} must be finite")


def require_alike(first: Tensor, second: Tensor, promise: str) -> None:
    alike = first.shape == second.shape and first.double().allclose(second.double(), 1e-3, 1e-4)
    require(alike, promise)


def require_learning(model: nn.Module, losses: Losses) -> None:
    for name, term in {"total": losses.total, **losses.terms}.items():
        require_shape(term, (), f"the loss {name!r}")
    if weights := [weight for weight in model.parameters() if weight.requires_grad]:
        require(losses.total.requires_grad, "the total loss must have a gradient")
        found = torch.autograd.grad(losses.total, weights, allow_unused=True)
        gradients = torch.stack([torch.zeros(()), *(g.abs().sum() for g in found if g is not None)])
        require(0 < gradients.sum() < torch.inf, "the gradient must be finite, and not zero")


def with_a_twin[Module: nn.Module](build: Callable[[], Module]) -> tuple[Module, Module]:
    """A model, and another that was built anew and given its saved weights."""
    with torch.device("meta"):  # as training does, to count the parameters
        build()
    torch.manual_seed(0)
    model, twin = build().eval(), build().eval()
    twin.load_state_dict(safetensors.torch.load(serialise(model.state_dict(), step="0")))
    return model, twin
