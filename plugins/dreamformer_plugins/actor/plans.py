"""The latent plan module, and the contrastive loss that ties its windows to language."""

from abc import ABC, abstractmethod
from math import log

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dreamformer.nn import categorical
from dreamformer.nn.mlp import relu_mlp
from dreamformer.nn.noise import Noise
from dreamformer_plugins.actor.config import ActorConfig

CONTRASTIVE_HIDDEN, CONTRASTIVE_SIZE = 128, 32


class PlanModel(nn.Module, ABC):
    """Two distributions over plans: one that has seen a whole window, and one that has not."""

    size: int

    @abstractmethod
    def propose(self, code: Tensor, goal: Tensor) -> Tensor:
        """From the current state's code (B, code) and the goal (B, goal)."""

    @abstractmethod
    def summarise(self, codes: Tensor) -> Tensor:
        """A whole window (B, H, code) -> (B, features)"""

    @abstractmethod
    def recognise(self, summary: Tensor) -> Tensor: ...

    @abstractmethod
    def draw(self, plans: Tensor, noise: Noise) -> Tensor:
        """(B, size), with gradients."""

    @abstractmethod
    def kl(self, recognised: Tensor, proposed: Tensor) -> Tensor: ...


class Plans(PlanModel):
    """Plans are log-probabilities (B, categories, classes)."""

    def __init__(self, config: ActorConfig) -> None:
        super().__init__()
        self.settings = plan = config.plan
        code, size = config.state_code, plan.categories * plan.classes
        self.size, hidden = size, [plan.proposer.width] * plan.proposer.depth
        self.proposer = relu_mlp(code + config.goal_size, *hidden, size)
        self.positions = nn.Parameter(0.02 * torch.randn(config.horizon, code))
        layer = (code, plan.heads, plan.feed_forward, plan.dropout)
        self.transformer = nn.Sequential(
            *(nn.TransformerEncoderLayer(*layer, batch_first=True) for _ in range(plan.blocks))
        )
        self.summary = nn.Linear(code, plan.features)
        self.recogniser = nn.Linear(plan.features, size)

    def propose(self, code: Tensor, goal: Tensor) -> Tensor:
        logits = self.proposer(torch.cat([code, goal], dim=-1))
        return categorical.log_probabilities(logits, self.settings.classes)

    def summarise(self, codes: Tensor) -> Tensor:
        summary: Tensor = self.summary(self.transformer(codes + self.positions).mean(1))
        return summary

    def recognise(self, summary: Tensor) -> Tensor:
        return categorical.log_probabilities(self.recogniser(summary), self.settings.classes)

    def draw(self, plans: Tensor, noise: Noise) -> Tensor:
        return categorical.sample(plans, noise)

    def kl(self, recognised: Tensor, proposed: Tensor) -> Tensor:
        return categorical.balanced_kl(recognised, proposed, self.settings.kl_balance)


class NoPlans(Plans):
    """Empty plans. A window is still summarised, for the contrastive loss."""

    def __init__(self, config: ActorConfig) -> None:
        super().__init__(config)
        del self.proposer, self.recogniser
        self.size = 0

    def propose(self, code: Tensor, goal: Tensor) -> Tensor:
        return goal[:, :0]

    def recognise(self, summary: Tensor) -> Tensor:
        return summary[:, :0]

    def draw(self, plans: Tensor, noise: Noise) -> Tensor:
        return plans

    def kl(self, recognised: Tensor, proposed: Tensor) -> Tensor:
        return torch.zeros((), device=recognised.device)


class Alignment(nn.Module):
    def __init__(self, config: ActorConfig) -> None:
        super().__init__()
        self.windows = relu_mlp(config.plan.features, CONTRASTIVE_HIDDEN, CONTRASTIVE_SIZE)
        self.sentences = relu_mlp(config.goal_size, CONTRASTIVE_HIDDEN, CONTRASTIVE_SIZE)
        self.log_scale = nn.Parameter(torch.tensor(log(1 / 0.07)))

    def forward(self, summary: Tensor, goal: Tensor) -> Tensor:
        """Each window and its sentence as unit vectors (B, 2, size)."""
        pairs = torch.stack([self.windows(summary), self.sentences(goal)], dim=1)
        return normalize(pairs.float(), dim=-1)


def contrastive_loss(pairs: Tensor, selected: Tensor, scale: Tensor) -> Tensor:
    """CLIP's symmetric cross-entropy among the selected rows of `pairs`; zero if there are none.

    Masking keeps every shape static, where indexing would make the host wait for the device.
    """
    with torch.autocast(pairs.device.type, enabled=False):
        logits = scale * pairs[:, 0] @ pairs[:, 1].T
    logits = logits.masked_fill(~(selected & selected[:, None]), -1e9)
    matched = (logits.log_softmax(0).diagonal() + logits.log_softmax(1).diagonal()) / 2
    return -(matched * selected).sum() / selected.sum().clamp(min=1)
