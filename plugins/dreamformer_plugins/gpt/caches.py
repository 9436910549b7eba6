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
    """Each query, key and value is stored once, in fp32. No gradient reaches the context's."""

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
        self.steps, self.scale = steps, width**-0.5
        shape = (3, batch, heads, self.context + steps, width)
        self.stored = context.new_empty(shape, dtype=torch.float32)
        self.stored[1:, :, :, : self.context] = context.detach()
        self.queries, self.keys, self.values = self.stored.flatten(1, 2)
        self.gradients = self.stored[:, :0]  # of the imagined steps, during backward
        self.visited = -1  # the position that backward was last at

    def product(self, first: Tensor, second: Tensor) -> Tensor:
        """Scaled as attention's scores are, in the same kernel."""
        return torch.baddbmm(first[..., :1], first, second, beta=0, alpha=self.scale)


class _Attend(torch.autograd.Function):
    """Each step adds what it owes to earlier keys and values into one buffer.

    `link` chains the steps, so that backward visits them last to first. A step's own entry in the
    buffer is therefore complete when its turn comes.
    """

    @staticmethod
    def forward(
        ctx: Any, qkv: Tensor, link: Tensor, buffers: _Buffers, position: int
    ) -> tuple[Tensor, Tensor]:
        seen = position + 1
        buffers.stored[:, :, :, position:seen] = qkv
        query = buffers.queries[:, position:seen]
        weights = buffers.product(query, buffers.keys[:, :seen].mT).softmax(-1)
        ctx.save_for_backward(weights)
        ctx.buffers, ctx.position = buffers, position
        attended = torch.bmm(weights, buffers.values[:, :seen])
        return attended.view(qkv.shape[1:]).to(qkv.dtype), link.new_empty(0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, outer: Tensor, link: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (weights,), buffers, position = ctx.saved_tensors, ctx.buffers, ctx.position
        step, seen = position - buffers.context, position + 1
        query = buffers.queries[:, position:seen]
        if position >= buffers.visited:  # a backward pass begins
            buffers.gradients = query.new_zeros(3, len(query), buffers.steps, query.shape[-1])
        buffers.visited = position
        d_queries, d_keys, d_values = buffers.gradients[:, :, : step + 1]
        with torch.autocast(outer.device.type, enabled=False):
            d_attended = outer.flatten(0, 1).float()
            d_scores = torch.bmm(d_attended, buffers.values[:, :seen].mT).mul_(weights)
            d_scores.addcmul_(weights, d_scores.sum(-1, keepdim=True), value=-1)
            d_queries[:, step:] = buffers.product(d_scores, buffers.keys[:, :seen])
        d_keys.addcmul_(d_scores.mT[:, buffers.context :], query, value=buffers.scale)
        d_values.addcmul_(weights.mT[:, buffers.context :], d_attended)
        return buffers.gradients[:, :, step].view(3, *outer.shape).to(outer.dtype), link, None, None


_attend: Callable[..., tuple[Tensor, Tensor]] = _Attend.apply

CACHES: dict[str, type[PreallocatedCache | ConcatenatedCache]] = {
    "preallocated": PreallocatedCache,
    "concatenated": ConcatenatedCache,
}
