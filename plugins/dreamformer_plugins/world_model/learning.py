"""World-model learning (section IV-C)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from dreamformer.data.latents import CODE
from dreamformer.data.windows import REAL
from dreamformer.interfaces.algorithm import Batch, Sampler, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.sequence_model import SequenceModel
from dreamformer.interfaces.tokenizer import Latent, Views
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.loading import build_world_model
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import color_jitter, random_shift
from dreamformer_plugins.world_model.config import WorldModelLearningConfig
from dreamformer_plugins.world_model.contrastive import ACCPC, random_crops
from dreamformer_plugins.world_model.own_rollouts import rollout_loss
from dreamformer_plugins.world_model.samplers import windows
from dreamformer_plugins.world_model.tokenizer_first import DYNAMICS, LatentPhase, TokenizerFirst
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataSpec, Subset
from dreamformer_schemas.recipe import Recipe


class WorldModelLearning(TokenizerFirst):
    model: WorldModel[SequenceModel]

    def __init__(self, config: WorldModelLearningConfig, recipe: Recipe, spec: DataSpec) -> None:
        super().__init__()
        self.config, self.cameras = config, sorted(recipe.tokenizer.views(spec))
        self.fields, self.shape = recipe.tokenizer.fields(spec), recipe.tokenizer.latent(spec)
        if (config.tokenizer_first or config.rollout_steps) and self.shape.embedding:
            raise UserError(
                f"{recipe.tokenizer.name} cannot learn without its sequence model. Add --set "
                "wm.tokenizer_first=0 and wm.rollout_steps=0."
            )
        self.model = build_world_model(recipe, spec)
        self.contrastive = None
        if config.contrastive.weight:
            if self.shape.embedding:
                raise UserError(
                    f"{recipe.tokenizer.name} gives no z for wm.contrastive to pick out. Choose "
                    "another tokenizer.name, or add --set wm.contrastive.weight=0."
                )
            sizes = recipe.state(spec).h, self.shape.tokens * self.shape.width, spec.action_size
            self.contrastive = ACCPC(config.contrastive, *sizes)

    def frame_losses(self, batch: Batch, step: Step) -> Losses:
        tokenizer, (views, latent) = self.model.tokenizer, self._encoded(batch, step)
        if self.config.tokenizer_first:
            return tokenizer.losses(views, latent)
        pairs = self._pairs(latent, batch, step) if self.contrastive else {}
        latent, sequence = self.model.dynamics.learn(latent, batch[ACTION][:, :-1], step.number)
        frames = tokenizer.losses(views, latent)
        total, terms = frames.total + sequence.total, frames.terms | sequence.terms  # Eq. 3
        if self.config.rollout_steps:
            terms["rollout"] = self._rollout_loss(latent, batch, step)
            total = total + terms["rollout"]
        if self.contrastive:
            whole = {name: step.whole(name, own) for name, own in pairs.items()}
            terms["contrastive"] = self.contrastive(**whole)
            total = total + self.config.contrastive.weight * terms["contrastive"]
        return Losses(total, terms)

    def share(self, batch: Batch, step: Step) -> Batch:
        return self._pairs(self._encoded(batch, step)[1], batch, step) if self.contrastive else {}

    def dynamics_losses(self, batch: Batch, step: Step) -> Losses:
        latent = self.model.tokenizer.sample(batch[CODE].float(), step.noise)
        latent = replace(latent, real=batch.get(REAL))
        if self.config.rollout_steps:
            error = self._rollout_loss(latent, batch, step)
            return Losses(error, {"rollout": error})
        return self.model.dynamics.losses(latent, batch[ACTION][:, :-1], step.number)

    def sampler(self, data: DataSource, subset: Subset) -> Sampler:
        config, fields = self.config, self.fields
        if CODE in data.layout() and not (config.shift or config.recolour):
            fields = (*fields, CODE)  # of the tokenizer's frozen part, for unaltered pictures
        if config.tokenizer_first:
            return windows(data, subset, config.tokenizer_batch_size, 2, fields)
        return self._sequences(data, subset, fields)

    def latent_phases(self) -> dict[str, LatentPhase]:
        start, sampler = self.config.tokenizer_first, partial(self._sequences, fields=[CODE])
        return {DYNAMICS: LatentPhase(start, sampler, self.dynamics_losses)} if start else {}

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

    def _encoded(self, batch: Batch, step: Step) -> tuple[Views, Latent]:
        tokenizer, shift = self.model.tokenizer, self.config.shift if self.training else 0
        views = {name: batch[name] for name in (*self.fields, CODE) if name in batch}
        views |= {name: random_shift(batch[name], shift, step.noise) for name in self.cameras}
        code = tokenizer.encode(self._color_jitter(views, step.noise))
        return views, replace(tokenizer.sample(code, step.noise), real=batch.get(REAL))

    def _pairs(self, latent: Latent, batch: Batch, step: Step) -> Batch:
        """What AC-CPC compares. The first frame is left out, since its h knows nothing."""
        tokenizer, smallest = self.model.tokenizer, self.config.contrastive.smallest_crop
        views = {name: batch[name] for name in self.fields}
        views |= {name: random_crops(batch[name], smallest, step.noise) for name in self.cameras}
        pairs = {
            "states": self.model.dynamics.observe(latent, batch[ACTION][:, :-1]).h,
            "targets": tokenizer.sample(tokenizer.encode(views), step.noise).z.flatten(2),
            "actions": batch[ACTION],
            "real": batch.get(REAL, torch.ones_like(batch[ACTION][..., 0])).float(),
        }
        return {name: values[:, 1:] for name, values in pairs.items()}

    def _rollout_loss(self, latent: Latent, batch: Batch, step: Step) -> Tensor:
        return rollout_loss(
            self.model.dynamics, latent, batch[ACTION], self.shape, self.config, step
        )

    def _color_jitter(self, views: Views, noise: Noise) -> Views:
        if not (self.training and (reach := self.config.recolour)):
            return views
        return views | {name: color_jitter(views[name], reach, noise) for name in self.cameras}

    def _sequences(self, data: DataSource, subset: Subset, fields: Sequence[str]) -> Sampler:
        size, length = self.config.batch_size, self.config.sequence_length
        return windows(data, subset, size, length, [*fields, ACTION])
