"""World-model learning (section IV-C)."""

import numpy as np
import torch

from dreamformer.data.windows import NoWindows, Spans, read_windows
from dreamformer.interfaces.algorithm import Algorithm, Batch, Sampler, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.losses import Losses
from dreamformer.nn.noise import Shard
from dreamformer.nn.pixels import random_shift
from dreamformer.world_model import WorldModel
from dreamformer_plugins.world_model.config import WorldModelLearningConfig
from dreamformer_schemas.data import ACTION, DataSpec, Subset
from dreamformer_schemas.recipe import Recipe


class WorldModelLearning(Algorithm):
    model: WorldModel

    def __init__(self, config: WorldModelLearningConfig, recipe: Recipe, spec: DataSpec) -> None:
        super().__init__()
        self.config, self.cameras = config, sorted(spec.cameras)
        self.model = WorldModel(recipe, spec)

    def forward(self, batch: Batch, step: Step) -> Losses:
        tokenizer, dynamics = self.model.tokenizer, self.model.dynamics
        shift = self.config.shift if self.training else 0
        views = {name: random_shift(batch[name], shift, step.noise) for name in self.cameras}
        latent = tokenizer.sample(tokenizer.encode(views), step.noise)
        frames = tokenizer.losses(views, latent)
        sequence = dynamics.losses(latent, batch[ACTION][:, :-1], step.number)
        return Losses(frames.total + sequence.total, frames.terms | sequence.terms)  # Eq. 3

    def sampler(self, data: DataSource, subset: Subset) -> Sampler:
        episodes, length = Spans.of_episodes(data.index, subset), self.config.sequence_length
        if not episodes.count(length):
            raise NoWindows(
                f"No {subset} episode has wm.sequence_length = {length} frames. Lower it, or use "
                "data with longer episodes."
            )

        def sample(rng: np.random.Generator, shard: Shard) -> Batch:
            _, starts = episodes.draw(rng, self.config.batch_size, length)
            frames = read_windows(data, starts[shard.rows], length, [*self.cameras, ACTION])
            return {name: torch.from_numpy(values) for name, values in frames.items()}

        return sample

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
