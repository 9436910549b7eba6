"""The latent plan module, and the contrastive loss that ties its windows to language."""

from math import log

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dreamformer.nn import categorical
from dreamformer.nn.mlp import relu_mlp
from dreamformer_plugins.dream_imitation.config import ActorCriticConfig

CONTRASTIVE_HIDDEN, CONTRASTIVE_SIZE = 128, 32


class Plans(nn.Module):
    """Plans are log-probabilities (B, categories, classes)."""

    def __init__(self, config: ActorCriticConfig) -> None:
        super().__init__()
        self.settings = plan = config.plan
        code, size = config.state_code, plan.categories * plan.classes
        hidden = [plan.proposer.width] * plan.proposer.depth
        self.proposer = relu_mlp(code + config.goal_size, *hidden, size)
        self.positions = nn.Parameter(0.02 * torch.randn(config.horizon, code))
        layer = (code, plan.heads, plan.feed_forward, plan.dropout)
        self.transformer = nn.Sequential(
            *(nn.TransformerEncoderLayer(*layer, batch_first=True) for _ in range(plan.blocks))
        )
        self.summary = nn.Linear(code, plan.features)
        self.recogniser = nn.Linear(plan.features, size)

    def propose(self, code: Tensor, goal: Tensor) -> Tensor:
        """From the current state's code (B, code) and the goal (B, goal)."""
        logits = self.proposer(torch.cat([code, goal], dim=-1))
        return categorical.log_probabilities(logits, self.settings.classes)

    def summarise(self, codes: Tensor) -> Tensor:
        """A whole window (B, H, code) -> (B, features)"""
        summary: Tensor = self.summary(self.transformer(codes + self.positions).mean(1))
        return summary

    def recognise(self, summary: Tensor) -> Tensor:
        return categorical.log_probabilities(self.recogniser(summary), self.settings.classes)


def balanced_kl(recognised: Tensor, proposed: Tensor, balance: float) -> Tensor:
    """KL[recognised || proposed], a share `balance` of whose gradient moves the proposal."""
    to_proposer = categorical.kl(recognised.detach(), proposed).mean()
    to_recogniser = categorical.kl(recognised, proposed.detach()).mean()
    return balance * to_proposer + (1 - balance) * to_recogniser


class Alignment(nn.Module):
    def __init__(self, config: ActorCriticConfig) -> None:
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
