"""Masked-token training, and filling in a frame by confidence."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise
from dreamformer.nn.tokens import draw
from dreamformer_plugins.compact.config import CompACTConfig, FSQSpec
from dreamformer_plugins.compact.fsq import FSQ
from dreamformer_plugins.compact.queries import QueryTransformer
from dreamformer_plugins.dino.window import Window, WindowModel

NEVER = -1e4  # the logit of a level that a channel lacks


class CompACT(WindowModel):
    config: CompACTConfig

    def __init__(
        self, config: CompACTConfig, latent: FSQSpec, action_size: int, frames: int
    ) -> None:
        super().__init__()
        self.config, self.levels, width = config, max(latent.levels), config.width
        self.fsq, self.action = FSQ(latent.levels), nn.Linear(self.skip * action_size, width)
        self.past, self.present = (nn.Linear(latent.width + 1, width) for _ in range(2))
        self.places = nn.Parameter(torch.randn(latent.tokens, width) / 2)
        self.times = nn.Parameter(torch.randn(config.history, 1, width) / 2)
        shape = config.blocks, config.heads, config.expansion, config.dropout
        self.transformer = QueryTransformer(width, *shape)
        self.head = nn.Linear(width, latent.width * self.levels)

    def context(self, z: Tensor, actions: Tensor) -> Tensor:
        """Up to `history` frames -> (B, history, N, width). Those that are missing are masked."""
        missing = self.config.history - z.shape[1]
        share = self.config.history_masking * self.training
        hidden = torch.rand_like(z[..., 0]) < share if share else z.new_zeros(z.shape[:3]).bool()
        shown = pad(_shown(z, hidden), (0, 0, 0, 0, missing, 0))
        moves = self.action(pad(actions, (0, 0, missing, 0))).unsqueeze(2)
        return torch.add(self.past(shown) + moves, self.places + self.times)

    def attend(self, context: Tensor, z: Tensor, masked: Tensor) -> Tensor:
        """The next frame (B, N, channels) -> (B, N, width). A query starts from its last token."""
        queries = context[:, -1] + self.present(_shown(z, masked))
        outputs: Tensor = self.transformer(queries, context.flatten(1, 2))
        return outputs

    def log_probs(self, outputs: Tensor) -> Tensor:
        """(..., width) -> (..., channels, levels)"""
        logits: Tensor = self.head(outputs).float().unflatten(-1, (-1, self.levels))
        lacking = torch.arange(self.levels, device=logits.device) > self.fsq.top[:, None]
        return logits.masked_fill(lacking, NEVER).log_softmax(-1)

    def outputs(self, z: Tensor, actions: Tensor) -> Tensor:
        masked = z.new_ones(len(z), z.shape[2], dtype=torch.bool)
        return self.attend(self.context(z, actions), z[:, -1], masked).unsqueeze(1)

    def draw(self, outputs: Tensor, window: Window, noise: Noise) -> Tensor:
        """Each pass keeps its most confident tokens. Their gradient is that of their mean."""
        z, outputs, context = window[0][:, -1], outputs[:, 0], self.context(*window)
        tokens, masked = z.shape[1], torch.ones_like(z[..., 0], dtype=torch.bool)
        passes, temperature = min(self.config.passes, tokens), self.config.temperature
        grid = self.fsq.values(torch.arange(self.levels, device=z.device)[:, None]).T
        for number in range(1, passes + 1):
            log_probs = self.log_probs(outputs)
            digits = draw(log_probs / temperature, noise) if temperature else log_probs.argmax(-1)
            mean = (log_probs.exp() * grid).sum(-1)
            z = torch.where(masked[..., None], self.fsq.values(digits) + (mean - mean.detach()), z)
            confidence = self._likelihood(log_probs, digits).masked_fill(~masked, torch.inf)
            masked = confidence.argsort().argsort() < tokens * (passes - number) // passes
            if number < passes:
                outputs = self.attend(context, z, masked)
        return z.unsqueeze(1)

    def losses(self, latent: Latent, actions: Tensor, step: int) -> Losses:
        """Training masks from one to all of a frame's tokens, and validation masks all."""
        z, actions, real = self._skipping(latent, actions)
        windows = (self._last(z[:, :t], actions[:, :t]) for t in range(1, z.shape[1]))
        context = torch.stack([self.context(*window) for window in windows], dim=1).flatten(0, 1)
        truth = z[:, 1:].flatten(0, 1)
        ranks = torch.rand_like(truth[..., 0]).argsort()
        kept = torch.randint_like(ranks[:, :1], ranks.shape[1]) * self.training
        masked = ranks >= kept
        log_probs = self.log_probs(self.attend(context, truth, masked))
        errors = -self._likelihood(log_probs, self.fsq.digits(truth))
        error = masked_mean(((errors * masked).sum(1) / masked.sum(1)).view(len(z), -1), real)
        return Losses(error, {"dynamics": error})

    def _likelihood(self, log_probs: Tensor, digits: Tensor) -> Tensor:
        """The logarithm, for each token."""
        return (log_probs * one_hot(digits, self.levels)).sum((-2, -1))


def _shown(z: Tensor, masked: Tensor) -> Tensor:
    """A token's values and a 1, or all zeros where it is masked."""
    return pad(z, (0, 1), value=1) * ~masked.unsqueeze(-1)
