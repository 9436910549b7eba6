"""A mixture of discretised logistics for each value in [-1, 1], as in PixelCNN++."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from dreamformer.nn import categorical
from dreamformer.nn.noise import Noise

LEAST_LOG_SCALE = -7
TAIL = 1e-5  # of a logistic, at either end, which is never drawn


@dataclass(frozen=True)
class Mixture:
    log_weights: Tensor  # (..., values, components), as are the others
    means: Tensor
    scales: Tensor

    @classmethod
    def of(cls, outputs: Tensor) -> "Mixture":
        """From a network's outputs (..., values, 3, components)."""
        logits, means, log_scales = outputs.float().unbind(-2)
        return cls(logits.log_softmax(-1), means, log_scales.clamp(min=LEAST_LOG_SCALE).exp())

    def log_probability(self, values: Tensor, bins: int) -> Tensor:
        """Of the bin around each of `values` (..., values). The two end bins take the tails."""
        half, values = 1 / (bins - 1), values.unsqueeze(-1)
        below = logsigmoid((values + half - self.means) / self.scales)
        above = logsigmoid((self.means - values + half) / self.scales)
        # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)), with no cancellation.
        inside = below + above + (-torch.expm1(-2 * half / self.scales)).log()
        logs = torch.where(values < -0.999, below, torch.where(values > 0.999, above, inside))
        return (self.log_weights + logs).logsumexp(-1)

    def sample(self, noise: Noise) -> Tensor:
        chosen = categorical.sample(self.log_weights, noise).view_as(self.means)
        offsets = noise.uniform(self.means.shape[:-1]).logit(TAIL).unsqueeze(-1)
        return (chosen * (self.means + self.scales * offsets)).sum(-1)

    def likeliest(self) -> Tensor:
        return self.means.gather(-1, self.log_weights.argmax(-1, keepdim=True)).squeeze(-1)
