"""The cosine schedule and the v-parameterisation. t runs from 0, clean, to 1, pure noise."""

import torch
from torch import Tensor


def alpha_sigma(t: Tensor) -> tuple[Tensor, Tensor]:
    return torch.cos(torch.pi / 2 * t), torch.sin(torch.pi / 2 * t)


def diffuse(x: Tensor, noise: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """x_t, and the target v."""
    alpha, sigma = alpha_sigma(t)
    return alpha * x + sigma * noise, alpha * noise - sigma * x


def velocity(x_t: Tensor, mean: Tensor, spread: float, t: Tensor) -> Tensor:
    """The expected v, if x is Gaussian about `mean`."""
    alpha, sigma = alpha_sigma(t)
    return sigma * (alpha * (1 - spread**2) * x_t - mean) / ((alpha * spread) ** 2 + sigma**2)


def evidence(x_t: Tensor, mean: Tensor, spread: float, t: Tensor) -> Tensor:
    """The expected (x - mean) / spread under the same belief. Pure noise gives 0."""
    alpha, sigma = alpha_sigma(t)
    return alpha * spread * (x_t - alpha * mean) / ((alpha * spread) ** 2 + sigma**2)


def ddim_step(x_t: Tensor, v: Tensor, t: Tensor, s: Tensor) -> Tensor:
    """x_s, for s below t. The clean pictures that v implies are kept in [-1, 1]."""
    alpha, sigma = alpha_sigma(t)
    x = (alpha * x_t - sigma * v).clamp(-1, 1)
    return diffuse(x, (x_t - alpha * x) / sigma, s)[0]
