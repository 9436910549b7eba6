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


def train_phases(loop: Loop, source: DataSource, recipe: Recipe, latents: Path) -> None:
    model = loop.learner.algorithm.model
    if isinstance(model, WorldModel) and not loop.state.step:
        model.tokenizer.initialise(_some_frames(source, recipe.tokenizer, loop.learner.device))
    while name := loop.phase:
        phase, data = loop.schedule.phases[name], source
        # An agent's data has its world model's codes already.
        if phase.tokenizer is not None and CODE not in source.layout():
            data = _encode(loop.learner, phase.tokenizer, recipe.tokenizer, source, latents)
        loop.train(name, *_samplers(phase.sampler, data))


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
    calibrate(learner, tokenizer, config, data)
    with autocast(learner.device, learner.dtype):
        weights = learner.processes.on_main(lambda: tensor_digest(tokenizer.state_dict()))
        cache = latents_of(data, config, weights, folder)
        cache.fill(tokenizer, learner.processes)
    return cache
