"""Behavioural cloning from pictures, under a recognised plan."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dreamformer.interfaces.action_head import ActionHead
from dreamformer.interfaces.algorithm import AgentAlgorithm, Batch, ModelFreeSetup, Sampler, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.objective import Demonstrated, Experience
from dreamformer.interfaces.tokenizer import Latent, Views
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import random_shift
from dreamformer_plugins.actor.demonstrations import Demonstrations
from dreamformer_plugins.actor.objectives import WeightedSum
from dreamformer_plugins.actor.policy import ActorPolicy, Observer, Past
from dreamformer_plugins.cloning.config import CloningConfig
from dreamformer_plugins.cloning.imitator import Imitator
from dreamformer_plugins.cloning.perception import Perception
from dreamformer_schemas.data import DataSpec, Subset


@dataclass
class Demonstration(Experience):
    head: ActionHead
    noise: Noise
    expert: Demonstrated

    @property
    def demonstrated(self) -> Demonstrated:
        return self.expert


@dataclass
class PictureObserver(Observer):
    perception: Perception
    spec: DataSpec
    fields: tuple[str, ...]

    def encode(self, views: Views, noise: Noise) -> Latent:
        codes = self.perception(views)
        return Latent(codes, codes)

    def states(self, now: Latent, histories: Sequence[tuple[Past, ...]]) -> Tensor:
        return now.z


class Cloning(AgentAlgorithm):
    model: Imitator
    setup: ModelFreeSetup

    def __init__(self, config: CloningConfig, setup: ModelFreeSetup) -> None:
        super().__init__()
        self.config, self.setup = config, setup
        self.model = Imitator(config, setup.recipe.language.width, setup.spec)
        self.objective = WeightedSum(config.terms())

    def forward(self, batch: Batch, step: Step) -> Losses:
        codes = self.see(batch, step.noise)
        condition, (total, terms) = self.model.recognised(codes, batch, step)
        model = self.model
        features, _ = model.features(codes[:, :-1], model.project(condition))
        expert = Demonstrated(features, model.to_head(batch["chunks"], batch), batch["chunk_mask"])
        own = self.objective(Demonstration(model.head, step.noise, expert))
        return Losses(total + own.total, terms | own.terms)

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
        demonstrations = Demonstrations(self.config, data, subset, self.setup.language, fields)
        return self.model.taught(demonstrations, subset)

    def policy(self) -> ActorPolicy:
        spec = self.setup.spec
        observer = PictureObserver(self.model.state_code, spec, self.config.fields(spec))
        return ActorPolicy(self.model, observer, self.setup.language, self.config.inference)
