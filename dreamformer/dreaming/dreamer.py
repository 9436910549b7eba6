"""A run's model, ready to be steered as the settings ask."""

from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dreamformer.dreaming.prediction import Steering, predict_normalised
from dreamformer.dreaming.settings import DreamSettings
from dreamformer.interfaces.algorithm import AgentSetup
from dreamformer.interfaces.data_source import Frames
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.loading import load_agent, load_language, load_world_model
from dreamformer.run import Run
from dreamformer.runtime.weights import step_of
from dreamformer_schemas.base import UserError


class Dreamer:
    """A model that reads no text follows a sentence by way of its agent's actions."""

    model: WorldModel[Any]

    def __init__(self, run: Run, settings: DreamSettings, device: str) -> None:
        self.recipe, self.acted = run.recipe, settings.acted
        self.outside = _outside(run, settings.inpaint) if settings.inpaint else None
        if settings.stylise:
            self.outside = _unstyled(run, settings, self.outside)
        self.agent, self.language, self.negative = None, None, None
        if settings.worded and not run.recipe.text_tokens:
            self.step, self.agent = step_of(run.weights("agent")), load_agent(run, device=device)
            if not isinstance(self.agent.setup, AgentSetup):
                raise UserError(f"The agent of {run.path} has no world model to follow --text in.")
            self.model = self.agent.setup.world_model
            return
        self.step, self.model = step_of(run.weights("wm")), load_world_model(run, device=device)
        if not settings.decoder:
            self.model.decoder = None
        if settings.worded:
            self.language = load_language(run.recipe, run.trained("wm").language_model)
            if settings.negative:
                self.negative = self.language.tokens([settings.negative], run.recipe.text_tokens)

    def __call__(self, frames: Frames, context: int, sentences: Sequence[str], seed: int) -> Frames:
        """`sentences` has one for each clip, if the settings have any."""
        text = self.language.tokens(sentences, self.recipe.text_tokens) if self.language else None
        actor = self.agent and partial(self.agent.actor, sentences)
        steering = Steering(self.acted, text, self.outside, actor, negative=self.negative)
        return predict_normalised(self.model, frames, context, seed, steering)


def _unstyled(run: Run, settings: DreamSettings, outside: Tensor | None) -> Tensor:
    """(N,): all but a random share of the tokens, which lies inside any box."""
    tokens = run.recipe.tokenizer.latent(run.trained("wm").data.spec).tokens
    inside = np.arange(tokens) if outside is None else np.flatnonzero(~outside.numpy())
    order = np.random.default_rng(settings.seed).permutation(inside)
    drawn = order[: ceil(settings.stylise * len(inside))]
    return torch.from_numpy(~np.isin(np.arange(tokens), drawn))


def _outside(run: Run, box: tuple[int, int, int, int]) -> Tensor:
    """(N,): the tokens that no part of the box lies on."""
    tokenizer, spec = run.recipe.tokenizer, run.trained("wm").data.spec
    size, grid = next(iter(tokenizer.views(spec).values())), tokenizer.latent(spec).grid
    assert grid
    touched = []
    for low, high, pixels, tokens in zip(box[:2], box[2:], size, grid, strict=True):
        if not 0 <= low < high <= pixels:
            raise UserError(
                f"--inpaint takes the top, left, bottom and right of a box inside the "
                f"{size[0]}x{size[1]} picture."
            )
        edges = np.arange(tokens + 1) * pixels / tokens
        touched.append((edges[:-1] < high) & (edges[1:] > low))
    return torch.from_numpy(~np.outer(*touched).flatten())
