"""Vectors of categorical variables, as fp32 log-probabilities (..., categories, classes)."""

import torch
from torch import Tensor

from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise


def log_probabilities(logits: Tensor, classes: int, unimix: float = 0) -> Tensor:
    """(..., categories * classes) logits, mixed with a share `unimix` of the uniform."""
    logits = logits.float().unflatten(-1, (-1, classes))
    if not unimix:
        return logits.log_softmax(-1)
    return (logits.softmax(-1) * (1 - unimix) + unimix / classes).log()


def sample(log_probs: Tensor, noise: Noise) -> Tensor:
    """One-hot draws, flat again, that pass their gradient straight through to the probabilities."""
    return choose(log_probs, noise.uniform(log_probs.shape[:-1]))


def choose(log_probs: Tensor, draws: Tensor) -> Tensor:
    """`sample`, from these uniform numbers (..., categories)."""
    probs = log_probs.exp()
    cumulative = probs.detach().cumsum(-1)
    threshold = draws.unsqueeze(-1) * cumulative[..., -1:]
    drawn = torch.searchsorted(cumulative, threshold, right=True).clamp(max=probs.shape[-1] - 1)
    one_hot = torch.zeros_like(probs).scatter_(-1, drawn, 1.0)
    return (one_hot + (probs - probs.detach()) if probs.requires_grad else one_hot).flatten(-2)


def entropy(log_probs: Tensor) -> Tensor:
    """Summed over the categories."""
    return -(log_probs.exp() * log_probs).sum((-2, -1))


def kl(log_q: Tensor, log_p: Tensor) -> Tensor:
    """KL[q || p], summed over the categories."""
    return (log_q.exp() * (log_q - log_p)).sum((-2, -1))


def balanced_kl(log_q: Tensor, log_p: Tensor, balance: float, real: Tensor | None = None) -> Tensor:
    """The mean KL[q || p], a share `balance` of whose gradient moves p."""
    to_p = masked_mean(kl(log_q.detach(), log_p), real)
    to_q = masked_mean(kl(log_q, log_p.detach()), real)
    return balance * to_p + (1 - balance) * to_q
