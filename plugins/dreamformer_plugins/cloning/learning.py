"""Behavioural cloning from pictures, under a recognised plan."""

import torch
from torch import Tensor

from dreamformer.interfaces.algorithm import AgentAlgorithm, Batch, ModelFreeSetup, Sampler, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.losses import Losses
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import random_shift
from dreamformer_plugins.cloning.config import CloningConfig
from dreamformer_plugins.cloning.imitator import Imitator
from dreamformer_plugins.cloning.policy import ImitatorPolicy
from dreamformer_plugins.dream_imitation.demonstrations import Demonstrations, mean_of_real_steps
from dreamformer_schemas.data import ACTION, Subset


class Cloning(AgentAlgorithm):
    model: Imitator
    setup: ModelFreeSetup

    def __init__(self, config: CloningConfig, setup: ModelFreeSetup) -> None:
        super().__init__()
        self.config, self.setup = config, setup
        self.model = Imitator(config, setup.recipe.language.width, setup.spec)

    def forward(self, batch: Batch, step: Step) -> Losses:
        codes = self.see(batch, step.noise)
        condition, (total, terms) = self.model.recognised(codes, batch, step)
        choice, _ = self.model.choose(codes[:, :-1], condition)
        cloning = mean_of_real_steps(self.model.surprise(choice, batch[ACTION], batch), batch)
        return Losses(total + cloning, terms | {"cloning": cloning})

    def see(self, batch: Batch, noise: Noise) -> Tensor:
        shift, cameras = self.config.shift if self.training else 0, sorted(self.setup.spec.cameras)
        codes: Tensor = self.model.state_code(
            {name: random_shift(batch[name], shift, noise) for name in cameras}
        )
        return codes

    def share(self, batch: Batch, step: Step) -> Batch:
        return self.model.pairs(self.see(batch, step.noise), batch)

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        rate, fused = self.config.learning_rate, self.config.fused_optimizer
        return {"policy": torch.optim.Adam(self.parameters(), rate, fused=fused)}

    def sampler(self, data: DataSource, subset: Subset) -> Sampler:
        fields = self.config.fields(self.setup.spec)
        return Demonstrations(self.config, data, subset, self.setup.language, fields)

    def policy(self) -> ImitatorPolicy:
        return ImitatorPolicy(self.model, self.setup)
