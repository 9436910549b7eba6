"""A video model's parts, one after another, as GAIA-1 trains them."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from dreamformer import registry
from dreamformer.data.latents import CODE
from dreamformer.data.windows import REAL, Integers
from dreamformer.interfaces.algorithm import Algorithm, Batch, Phase, Sampler, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.video_model import Prompt, VideoModel
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.loading import build_world_model
from dreamformer_plugins.world_model import samplers
from dreamformer_plugins.world_model.config import (
    DecoderPhase,
    StagedLearningConfig,
    TokenizerPhase,
)
from dreamformer_plugins.world_model.sentences import sentences_by_frame
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataSpec, Subset
from dreamformer_schemas.recipe import Recipe


class StagedLearning(Algorithm):
    model: WorldModel[VideoModel]

    def __init__(self, config: StagedLearningConfig, recipe: Recipe, spec: DataSpec) -> None:
        super().__init__()
        if recipe.decoder and not 0 < config.decoder.share < 1 - config.tokenizer.share:
            raise UserError(
                f"wm.decoder.share = {config.decoder.share}: make it above 0, and with "
                "wm.tokenizer.share leave some of the stage for the sequence model."
            )
        self.config, self.recipe, self.fields = config, recipe, recipe.tokenizer.fields(spec)
        self.model = build_world_model(recipe, spec)
        self.decoding = False  # whether the last batch was the decoder's
        self.sentences: tuple[NDArray[np.float16], Integers] | None = None

    def forward(self, batch: Batch, step: Step) -> Losses:
        model, self.decoding = self.model, CODE in batch and ACTION not in batch
        if CODE not in batch:
            return model.tokenizer.learn(batch, step.noise)
        if model.decoder and self.decoding:
            z = model.tokenizer.sample(batch[CODE], step.noise).z.detach()
            return model.decoder.losses(batch, z, step.noise)
        text, has_text = batch[samplers.TEXT].float(), batch[samplers.HAS_TEXT]
        prompt = Prompt(batch[ACTION], torch.ones_like(has_text), text, has_text, batch.get(REAL))
        return model.dynamics.losses(batch[CODE][..., 0].long(), prompt, step.noise)

    def after_update(self, updates: int) -> None:
        if self.model.decoder and self.decoding:
            self.model.decoder.after_update()

    def sampler(self, data: DataSource, subset: Subset) -> Sampler:
        phase = self.config.tokenizer
        return samplers.unrelated_frames(data, subset, phase.batch_size, phase.frames, self.fields)

    def later_phases(self) -> Sequence[Phase]:
        config, tokenizer = self.config, self.model.tokenizer
        phases = [Phase(config.tokenizer.share, self._prompted_clips, tokenizer)]
        if self.model.decoder:
            phases.append(Phase(1 - config.decoder.share, self._strided_clips, tokenizer))
        return phases

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        config, model = self.config, self.model
        optimizers, own = {}, list(model.tokenizer.parameters())
        if adversary := model.tokenizer.adversary():
            theirs = set(adversary.parameters())
            own = [weight for weight in own if weight not in theirs]
            optimizers["adversary"] = self._adamw(adversary.parameters(), config.tokenizer)
        optimizers["tokenizer"] = self._adamw(own, config.tokenizer)
        optimizers["dynamics"] = self._adamw(model.dynamics.parameters(), config)
        if model.decoder:
            optimizers["decoder"] = self._adamw(model.decoder.parameters(), config.decoder)
        return optimizers

    def _adamw(
        self,
        weights: Iterable[nn.Parameter],
        settings: StagedLearningConfig | TokenizerPhase | DecoderPhase,
    ) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            weights,
            settings.learning_rate,
            settings.betas,
            weight_decay=settings.weight_decay,
            fused=self.config.fused_optimizer,
        )

    def _prompted_clips(self, data: DataSource, subset: Subset) -> Sampler:
        config, recipe = self.config, self.recipe
        if self.sentences is None:
            texts, numbers = sentences_by_frame(data.index)
            shape = len(texts) + 1, recipe.text_tokens, recipe.language.width
            tokens = np.zeros(shape, np.float16)
            if texts and recipe.text_tokens:
                tokens[:-1] = registry.build(recipe.language).tokens(texts, shape[1]).numpy()
            self.sentences = tokens, numbers
        share = config.labelled_share if recipe.text_tokens else 0
        return samplers.prompted_clips(
            data, subset, config.batch_size, config.sequence_length, share, self.sentences
        )

    def _strided_clips(self, data: DataSource, subset: Subset) -> Sampler:
        decoder, size = self.recipe.decoder, self.config.decoder.batch_size
        assert decoder
        fields = [*self.fields, CODE]
        return samplers.strided_clips(data, subset, size, decoder.frames, decoder.strides, fields)
