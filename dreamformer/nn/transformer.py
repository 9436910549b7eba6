"""A pre-norm Transformer block. The caller attends, so that it can choose the cache."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

LONGEST_WRITTEN_OUT = 1024  # tokens; beyond that the matrix of weights takes too much memory


def attention(query: Tensor, key: Tensor, value: Tensor, causal: bool = False) -> Tensor:
    """(B, heads, T, head width). Written out to train on a CPU, whose fused backward is slow."""
    if not (query.is_cpu and query.requires_grad) or query.shape[-2] > LONGEST_WRITTEN_OUT:
        return scaled_dot_product_attention(query, key, value, is_causal=causal)
    scores = query * query.shape[-1] ** -0.5 @ key.mT
    if causal:
        scores = scores + scores.new_full(scores.shape[-2:], -torch.inf).triu(1)
    return torch.matmul(scores.softmax(-1), value)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, expansion: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, expansion * width),
            nn.GELU(),
            nn.Linear(expansion * width, width),
            nn.Dropout(dropout),
        )

    def before_attention(self, x: Tensor, rotations: Tensor | None = None) -> Tensor:
        """(B, T, width) -> queries, keys and values (3, B, heads, T, head width)"""
        qkv: Tensor = rearrange(self.qkv(x), "b t (n h d) -> n b h t d", n=3, h=self.heads)
        if rotations is None:
            return qkv
        (cos, sin), (real, imaginary) = rotations.unbind(1), qkv[:2].chunk(2, dim=-1)
        turned = torch.cat([real * cos - imaginary * sin, real * sin + imaginary * cos], dim=-1)
        return torch.cat([turned.to(qkv.dtype), qkv[2:]])

    def after_attention(self, x: Tensor, attended: Tensor) -> Tensor:
        x = torch.add(x, self.out(rearrange(attended, "b h t d -> b t (h d)")))
        return torch.add(x, self.feed_forward(x))
