"""A stage's phases, one after another, each on its own data."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from dreamformer.data.latents import CODE, Latents, latents_of
from dreamformer.data.windows import NoWindows, Spans, read_windows
from dreamformer.interfaces.algorithm import Algorithm, Sampler
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.tokenizer import Tokenizer, Views
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.run.layout import FROZEN, LATENTS
from dreamformer.runtime.devices import autocast
from dreamformer.runtime.weights import tensor_digest
from dreamformer.training.learner import Learner
from dreamformer.training.loop import Loop
from dreamformer_schemas.data import Subset
from dreamformer_schemas.parts import TokenizerConfig
from dreamformer_schemas.recipe import Recipe

CALIBRATION_FRAMES = 512


def check_windows(algorithm: Algorithm, source: DataSource) -> None:
    """Raises `NoWindows` now if any phase would have nothing to train on."""
    for phase in algorithm.phases():
        phase.sampler(source, "training")


def train_phases(loop: Loop, source: DataSource, recipe: Recipe, folder: Path) -> None:
    learner = loop.learner
    # An agent's data has its world model's codes already.
    model, encoded = learner.algorithm.model, CODE in source.layout()
    if isinstance(model, WorldModel) and not loop.state.step:
        model.tokenizer.initialise(_some_frames(source, recipe.tokenizer, learner.device))
    if loop.phase and (frozen := frozen_part(learner, recipe)):
        source = _encode(learner, *frozen, source, folder / FROZEN)
    while name := loop.phase:
        phase, data = loop.schedule.phases[name], source
        if phase.tokenizer is not None and not encoded:
            calibrate(learner, phase.tokenizer, recipe.tokenizer, source)
            data = _encode(learner, phase.tokenizer, recipe.tokenizer, source, folder / LATENTS)
        loop.train(name, *_samplers(phase.sampler, data))


def frozen_part(learner: Learner, recipe: Recipe) -> tuple[Tokenizer, TokenizerConfig] | None:
    """Of a tokenizer that this stage trains."""
    model = learner.algorithm.model
    if not (isinstance(model, WorldModel) and (part := model.tokenizer.frozen_part())):
        return None
    config = recipe.tokenizer.frozen_part()
    assert config
    return part, config


def _samplers(
    make: Callable[[DataSource, Subset], Sampler], source: DataSource
) -> tuple[Sampler, Sampler | None]:
    training = make(source, "training")
    with suppress(NoWindows):
        return training, make(source, "validation")
    return training, None


def calibrate(
    learner: Learner, tokenizer: Tokenizer, config: TokenizerConfig, data: DataSource
) -> None:
    learner.algorithm.eval()
    with autocast(learner.device, learner.dtype):
        tokenizer.calibrate(_some_frames(data, config, learner.device))


def _some_frames(data: DataSource, config: TokenizerConfig, device: torch.device) -> Views:
    """Every process gets the same, and so does a run that resumes."""
    episodes = Spans.of_episodes(data.index, "training")
    _, starts = episodes.draw(np.random.default_rng(0), CALIBRATION_FRAMES, 1)
    frames = read_windows(data, starts, 1, config.fields(data.index.spec))
    return {name: torch.from_numpy(values).to(device) for name, values in frames.items()}


def _encode(
    learner: Learner, tokenizer: Tokenizer, config: TokenizerConfig, data: DataSource, folder: Path
) -> Latents:
    with autocast(learner.device, learner.dtype):
        weights = learner.processes.on_main(lambda: tensor_digest(tokenizer.state_dict()))
        cache = latents_of(data, config, weights, folder)
        cache.fill(tokenizer, learner.processes)
    return cache
