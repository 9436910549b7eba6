"""World-model learning (section IV-C)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from dreamformer.data.latents import CODE
from dreamformer.data.windows import REAL
from dreamformer.interfaces.algorithm import Algorithm, Batch, Phase, Sampler, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.sequence_model import SequenceModel
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.loading import build_world_model
from dreamformer.nn.pixels import random_shift, recolour
from dreamformer_plugins.world_model.config import WorldModelLearningConfig
from dreamformer_plugins.world_model.samplers import windows
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataSpec, Subset
from dreamformer_schemas.recipe import Recipe


class WorldModelLearning(Algorithm):
    model: WorldModel[SequenceModel]

    def __init__(self, config: WorldModelLearningConfig, recipe: Recipe, spec: DataSpec) -> None:
        super().__init__()
        self.config, self.cameras = config, sorted(recipe.tokenizer.views(spec))
        self.fields = recipe.tokenizer.fields(spec)
        if config.tokenizer_first and recipe.tokenizer.latent(spec).embedding:
            raise UserError(
                f"{recipe.tokenizer.name} cannot learn without its sequence model. Add --set "
                "wm.tokenizer_first=0."
            )
        self.model = build_world_model(recipe, spec)

    def forward(self, batch: Batch, step: Step) -> Losses:
        tokenizer, dynamics, real = self.model.tokenizer, self.model.dynamics, batch.get(REAL)
        if CODE in batch:
            latent = replace(tokenizer.sample(batch[CODE].float(), step.noise), real=real)
            return dynamics.losses(latent, batch[ACTION][:, :-1], step.number)
        shift = self.config.shift if self.training else 0
        views = {name: batch[name] for name in self.fields}
        views |= {name: random_shift(batch[name], shift, step.noise) for name in self.cameras}
        seen = dict(views)
        if self.training and (reach := self.config.recolour):
            seen |= {name: recolour(views[name], reach, step.noise) for name in self.cameras}
        latent = replace(tokenizer.sample(tokenizer.encode(seen), step.noise), real=real)
        if self.config.tokenizer_first:
            return tokenizer.losses(views, latent)
        latent, sequence = dynamics.learn(latent, batch[ACTION][:, :-1], step.number)
        frames = tokenizer.losses(views, latent)
        return Losses(frames.total + sequence.total, frames.terms | sequence.terms)  # Eq. 3

    def sampler(self, data: DataSource, subset: Subset) -> Sampler:
        config = self.config
        if config.tokenizer_first:
            return windows(data, subset, config.tokenizer_batch_size, 2, self.fields)
        return self._sequences(data, subset, self.fields)

    def later_phases(self) -> Sequence[Phase]:
        start, sampler = self.config.tokenizer_first, partial(self._sequences, fields=[CODE])
        return [Phase(start, sampler, self.model.tokenizer)] if start else []

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        config = self.config
        adamw = torch.optim.AdamW(
            self.parameters(),
            config.learning_rate,
            eps=config.epsilon,
            weight_decay=config.weight_decay,
            fused=config.fused_optimizer,
        )
        return {"world_model": adamw}

    def _sequences(self, data: DataSource, subset: Subset, fields: Sequence[str]) -> Sampler:
        size, length = self.config.batch_size, self.config.sequence_length
        return windows(data, subset, size, length, [*fields, ACTION])
