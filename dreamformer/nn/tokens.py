"""Token ids: their embeddings, and drawing them from logits (..., vocabulary)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from dreamformer.nn.noise import Noise

SCALE = 0.02


def learned(*shape: int) -> nn.Parameter:
    return nn.Parameter(SCALE * torch.randn(shape))


def guide(logits: Tensor, scale: float) -> Tensor:
    """Classifier-free guidance. The batch's first half has the prompt, and its second lacks it."""
    conditional, unconditional = logits.float().chunk(2)
    return (1 + scale) * conditional - scale * unconditional


def draw(logits: Tensor, noise: Noise, top_k: int = 0, min_p: float = 0) -> Tensor:
    """Ids (...), from among the `top_k` likeliest; from all if that is 0.

    None is drawn whose chance is below `min_p` times the likeliest's.
    """
    if 0 < top_k < logits.shape[-1]:
        best, ids = logits.topk(top_k)
        return ids.gather(-1, draw(best, noise, min_p=min_p).unsqueeze(-1)).squeeze(-1)
    chances = logits.float().softmax(-1)
    if min_p:
        chances = chances * (chances >= min_p * chances.amax(-1, keepdim=True))
    cumulative = chances.cumsum(-1)
    threshold = noise.uniform((*logits.shape[:-1], 1)) * cumulative[..., -1:]
    return torch.searchsorted(cumulative, threshold, right=True)[..., 0].clamp(
        max=logits.shape[-1] - 1
    )


def change_weights(ids: Tensor, weight: float) -> Tensor:
    """(B, T, N) -> 1 for each token, and `weight` more where it differs from the frame before."""
    return 1 + weight * pad(ids.diff(dim=1) != 0, (0, 0, 1, 0))
