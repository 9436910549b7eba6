"""One layer's key-value cache, through which gradients flow back over a whole rollout.

Both kinds begin from the context's keys and values (2, B, heads, T, head width), and attend for
one new token at a time: (3, B, heads, 1, head width) -> (B, heads, 1, head width).
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import scaled_dot_product_attention


class ConcatenatedCache:
    """The plain way. Autograd keeps every step's copy, so memory is quadratic in the horizon."""

    def __init__(self, context: Tensor, steps: int) -> None:
        self.keys, self.values = context

    def attend(self, qkv: Tensor) -> Tensor:
        query, key, value = qkv
        self.keys = torch.cat([self.keys, key], dim=2)
        self.values = torch.cat([self.values, value], dim=2)
        return scaled_dot_product_attention(query, self.keys, self.values)


class PreallocatedCache:
    """Each key and value is stored once, in fp32. No gradient reaches the context's."""

    def __init__(self, context: Tensor, steps: int) -> None:
        self.buffers = _Buffers(context, steps)
        self.position = context.shape[3]
        self.link = torch.empty(0, device=context.device)

    def attend(self, qkv: Tensor) -> Tensor:
        with torch.autocast(qkv.device.type, enabled=False):
            attended, self.link = _attend(qkv, self.link, self.buffers, self.position)
        self.position += 1
        return attended


class _Buffers:
    """Apart from the cache, whose `link` would close a cycle through the autograd graph."""

    def __init__(self, context: Tensor, steps: int) -> None:
        _, batch, heads, self.context, width = context.shape
        self.steps = steps
        shape = (2, batch * heads, self.context + steps, width)
        self.keys, self.values = stored = context.new_empty(shape, dtype=torch.float32)
        stored[:, :, : self.context] = context.detach().flatten(1, 2)
        self.gradients: Tensor | None = None  # of the imagined keys and values, during backward

    def weights(self, query: Tensor, position: int) -> Tensor:
        return torch.bmm(query, self.keys[:, : position + 1].mT).softmax(-1)


class _Attend(torch.autograd.Function):
    """Each step adds what it owes to earlier keys and values into one buffer.

    `link` chains the steps, so that backward visits them last to first. A step's own entry in the
    buffer is therefore complete when its turn comes.
    """

    @staticmethod
    def forward(
        ctx: Any, qkv: Tensor, link: Tensor, buffers: _Buffers, position: int
    ) -> tuple[Tensor, Tensor]:
        query, key, value = qkv.flatten(1, 2)
        query = query.float() * query.shape[-1] ** -0.5
        buffers.keys[:, position], buffers.values[:, position] = key[:, 0], value[:, 0]
        ctx.save_for_backward(query)
        ctx.buffers, ctx.position = buffers, position
        attended = torch.bmm(buffers.weights(query, position), buffers.values[:, : position + 1])
        return attended.view(qkv.shape[1:]).to(qkv.dtype), link.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, outer: Tensor, link: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (query,), buffers, position = ctx.saved_tensors, ctx.buffers, ctx.position
        step, seen = position - buffers.context, position + 1
        if buffers.gradients is None:
            buffers.gradients = query.new_zeros(2, len(query), buffers.steps, query.shape[-1])
        with torch.autocast(outer.device.type, enabled=False):
            d_attended = outer.flatten(0, 1).float()
            weights = buffers.weights(query, position)  # again: keeping them would be quadratic
            d_weights = torch.bmm(d_attended, buffers.values[:, :seen].mT)
            d_scores = weights * (d_weights - (d_weights * weights).sum(-1, keepdim=True))
            d_query = torch.bmm(d_scores, buffers.keys[:, :seen]) * query.shape[-1] ** -0.5
        d_keys, d_values = buffers.gradients[:, :, : step + 1]
        d_keys.addcmul_(d_scores.mT[:, buffers.context :], query)
        d_values.addcmul_(weights.mT[:, buffers.context :], d_attended)
        d_qkv = torch.stack([d_query, d_keys[:, step:], d_values[:, step:]])
        d_keys[:, step], d_values[:, step] = 0, 0  # ready for another backward pass
        return d_qkv.view(3, *outer.shape).to(outer.dtype), link, None, None


_attend: Callable[..., tuple[Tensor, Tensor]] = _Attend.apply

CACHES: dict[str, type[PreallocatedCache | ConcatenatedCache]] = {
    "preallocated": PreallocatedCache,
    "concatenated": ConcatenatedCache,
}
