from math import sqrt

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from dreamformer.interfaces.algorithm import Batch, Sampler
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.reward import GoalReward, Judgement
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.mlp import Readout, normed_mlp
from dreamformer.nn.noise import Noise
from dreamformer_plugins.judge.config import JudgeConfig
from dreamformer_plugins.judge.pairs import Pairs
from dreamformer_schemas.data import Subset

MATCH = 64  # the width at which a change and a sentence are compared


class Judge(GoalReward):
    """A change and a sentence are embedded apart, so a pair meets many sentences at little cost."""

    def __init__(self, config: JudgeConfig, latent: int, language: int) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.first = nn.Linear(2 * latent, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(config.depth)
        )
        self.change = nn.Sequential(nn.LayerNorm(width), nn.SiLU(), Readout(width, 2 * MATCH))
        self.sentence = normed_mlp(language, width, MATCH)

    def sampler(self, data: DataSource, subset: Subset, language: LanguageEncoder) -> Sampler:
        return Pairs(data, subset, language, self.config.batch_size)

    def losses(self, z: Tensor, batch: Batch, noise: Noise) -> Losses:
        if self.training:
            z = z + self.config.noise * noise.normal(z.shape)
        changes = self._changes(z[:, :1], z[:, 1:])
        own = self._logits(changes, self.sentence(batch["own"]).unsqueeze(1))
        rivals = self._logits(changes, self.sentence(batch["rivals"]).unsqueeze(0))
        logits, known, terms = torch.cat([own, rivals], dim=1), batch["known"], {}
        for name, guess in zip(("done", "nearness"), logits.unbind(-1), strict=True):
            errors = cross_entropy(guess, batch[name].float(), reduction="none")
            terms[name] = (errors * known)[:, 0].mean() + masked_mean(errors[:, 1:], known[:, 1:])
        return Losses(terms["done"] + terms["nearness"], terms)

    def judge(self, origin: Tensor, z: Tensor, sentence: Tensor) -> Judgement:
        logits = self._logits(self._changes(origin, z), self.sentence(sentence).unsqueeze(1))
        return Judgement(*logits.sigmoid().unbind(-1))

    def _changes(self, origin: Tensor, z: Tensor) -> Tensor:
        """(B, T, 2, MATCH): one embedding for `done`, and one for `nearness`."""
        hidden = self.first(torch.cat([z, z - origin], dim=-1))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return torch.unflatten(self.change(hidden), -1, (2, MATCH))

    def _logits(self, changes: Tensor, sentences: Tensor) -> Tensor:
        return (changes * sentences.float().unsqueeze(2)).sum(-1) / sqrt(MATCH)
