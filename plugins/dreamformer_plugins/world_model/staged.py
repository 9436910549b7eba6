"""A video model's parts, one after another, as GAIA-1 trains them."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from dreamformer import registry
from dreamformer.data.latents import CODE
from dreamformer.data.windows import REAL, Integers
from dreamformer.interfaces.algorithm import Batch, Sampler, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.video_model import Prompt, VideoModel
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.loading import build_world_model
from dreamformer.run import DECODER
from dreamformer_plugins.world_model import samplers
from dreamformer_plugins.world_model.config import (
    DecoderPhase,
    StagedLearningConfig,
    TokenizerPhase,
)
from dreamformer_plugins.world_model.sentences import sentences_by_frame
from dreamformer_plugins.world_model.tokenizer_first import DYNAMICS, LatentPhase, TokenizerFirst
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataSpec, Subset
from dreamformer_schemas.recipe import Recipe


class StagedLearning(TokenizerFirst):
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
        self.decoding = False  # whether the decoder's phase, the last, has begun
        self.sentences: tuple[NDArray[np.float16], Integers] | None = None

    def frame_losses(self, batch: Batch, step: Step) -> Losses:
        return self.model.tokenizer.learn(batch, step.noise)

    def dynamics_losses(self, batch: Batch, step: Step) -> Losses:
        text, has_text = batch[samplers.TEXT].float(), batch[samplers.HAS_TEXT]
        prompt = Prompt(batch[ACTION], torch.ones_like(has_text), text, has_text, batch.get(REAL))
        return self.model.dynamics.losses(batch[CODE][..., 0].long(), prompt, step.noise)

    def decoder_losses(self, batch: Batch, step: Step) -> Losses:
        assert self.model.decoder
        self.decoding = True
        z = self.model.tokenizer.sample(batch[CODE], step.noise).z.detach()
        return self.model.decoder.losses(batch, z, step.noise)

    def after_update(self, updates: int) -> None:
        if self.model.decoder and self.decoding:
            self.model.decoder.after_update()

    def sampler(self, data: DataSource, subset: Subset) -> Sampler:
        phase = self.config.tokenizer
        return samplers.unrelated_frames(data, subset, phase.batch_size, phase.frames, self.fields)

    def latent_phases(self) -> dict[str, LatentPhase]:
        start, last = self.config.tokenizer.share, 1 - self.config.decoder.share
        phases = {DYNAMICS: LatentPhase(start, self._prompted_clips, self.dynamics_losses)}
        if self.model.decoder:
            phases[DECODER] = LatentPhase(last, self._strided_clips, self.decoder_losses)
        return phases

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        config, model = self.config, self.model
        optimizers, own = {}, list(model.tokenizer.parameters())
        if discriminator := model.tokenizer.adversary():
            theirs = set(discriminator.parameters())
            own = [weight for weight in own if weight not in theirs]
            optimizers["discriminator"] = self._adamw(discriminator.parameters(), config.tokenizer)
        if own:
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
