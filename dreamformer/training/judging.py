"""Fitting a judge to a world model's latents. The run keeps it, so that is done once."""

import hashlib
import json
import os
from typing import Any

import torch

from dreamformer import registry
from dreamformer.data.latents import CODE
from dreamformer.data.windows import Spans
from dreamformer.dreaming.latent_table import LatentTable
from dreamformer.interfaces.algorithm import Algorithm, Batch, Sampler, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.reward import GoalReward
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.run import LATENTS, Run
from dreamformer.runtime.files import replacing
from dreamformer.runtime.processes import Processes
from dreamformer.runtime.progress import progress
from dreamformer.runtime.weights import load_weights, serialise, tensor_digest
from dreamformer.training.learner import Learner
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Subset
from dreamformer_schemas.parts import AlgorithmConfig, GoalRewardConfig
from dreamformer_schemas.recipe import EvalSettings, Recipe

STEPS_PER_LABEL = 8


class JudgeLearning(Algorithm):
    model: GoalReward

    def __init__(
        self, config: GoalRewardConfig, model: GoalReward, language: LanguageEncoder
    ) -> None:
        super().__init__()
        self.config, self.model, self.language = config, model, language

    def sampler(self, data: DataSource, subset: Subset) -> Sampler:
        return self.model.sampler(data, subset, self.language)

    def forward(self, batch: Batch, step: Step) -> Losses:
        return self.model.losses(batch[CODE].float().flatten(2), batch, step.noise)

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {
            "reward": torch.optim.AdamW(self.parameters(), self.config.learning_rate, fused=True)
        }


def judge_config(recipe: Recipe) -> GoalRewardConfig:
    settings: dict[str, Any] = EvalSettings().judge | recipe.eval.judge
    config = registry.configure("reward", **settings)
    if not isinstance(config, GoalRewardConfig):
        raise UserError(f"eval.judge.name = {config.name} is not a reward that learns to judge.")
    return config


def new_judge(recipe: Recipe, spec: DataSpec) -> GoalReward:
    latent, config = recipe.tokenizer.latent(spec), judge_config(recipe)
    judge: GoalReward = registry.build(config, latent.tokens * latent.width, recipe.language.width)
    return judge


def fitted_judge(
    run: Run, model: WorldModel[Any], data: DataSource, language: LanguageEncoder
) -> GoalReward:
    """It learns from the training labels of `data`, which is in the robot's units."""
    config, device = judge_config(run.recipe), next(model.parameters()).device
    torch.manual_seed(0)
    judge = new_judge(run.recipe, data.index.spec)
    encoder = model if run.recipe.state(data.index.spec).filtered else model.tokenizer
    made_from = [
        config.model_dump(mode="json"),
        tensor_digest(encoder.state_dict()),
        data.fingerprint(),
        language.fingerprint(),
    ]
    key = hashlib.sha256(json.dumps(made_from).encode()).hexdigest()[:16]
    if (path := run.path / "judges" / f"{key}.safetensors").exists():
        load_weights(judge, path)
    else:
        table = LatentTable(model, run.recipe, data, run.path / "wm" / LATENTS)
        _fit(JudgeLearning(config, judge, language), table, device)
        if os.access(run.path, os.W_OK):
            path.parent.mkdir(exist_ok=True)
            with replacing(path) as scratch:
                scratch.write_bytes(serialise(judge.state_dict()))
    return judge.to(device).eval().requires_grad_(False)


def _fit(learning: JudgeLearning, table: DataSource, device: torch.device) -> None:
    config, sampler = learning.config, learning.sampler(table, "training")
    steps = min(config.steps, STEPS_PER_LABEL * len(Spans.of_labels(table.index, "training")[1]))
    schedule = AlgorithmConfig(
        name=config.name, steps=steps, batch_size=config.batch_size, warmup=0.03, cooldown=0.6
    )
    learner = Learner(learning, schedule, Processes(device))
    with progress("Fitting the judge", steps) as report:
        for number in range(steps):
            learner.update(learner.draw(sampler, number), number, number / steps)
            report(number + 1)
