"""The frames that any world model predicts from some real ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dreamformer.data.scaling import normalise
from dreamformer.dreaming.rollout import replay, rollout
from dreamformer.interfaces.data_source import Frames
from dreamformer.interfaces.sequence_model import Act, Conditions, Dynamics, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import to_signed, to_uint8
from dreamformer_schemas.data import ACTION


@dataclass(frozen=True)
class Steering(Conditions):
    """What a model is told of the future. By default, the recorded actions."""

    actor: Callable[[Noise], Act] | None = None  # in the actions' place


RECORDED = Steering()


def predict(
    model: WorldModel[Any],
    frames: Frames,
    context: int,
    seed: int = 0,
    steering: Steering = RECORDED,
) -> Frames:
    """uint8 views (B, T, ..): the first `context` as the model sees them, then its dream.

    Actions and readings are in the robot's units.
    """
    return predict_normalised(model, normalise(frames, model.scaling), context, seed, steering)


@torch.inference_mode()
def predict_normalised(
    model: WorldModel[Any], frames: Frames, context: int, seed: int, steering: Steering = RECORDED
) -> Frames:
    noise = Noise(seed, next(model.parameters()).device)
    views = {name: torch.from_numpy(x).to(noise.generator.device) for name, x in frames.items()}
    actions = views.pop(ACTION)
    shown = max(context, 1) if steering.outside is None else None
    code = model.tokenizer.encode({name: view[:, :shown] for name, view in views.items()})
    seen = model.tokenizer.sample(code, noise)
    z = continue_clip(model.dynamics, seen, context, actions, noise, steering)
    if not z.is_floating_point():
        z = model.tokenizer.sample(z, noise).z
    decoded = model.decoder.decode(z, noise) if model.decoder else model.tokenizer.decode(z)
    return {name: to_uint8(view).cpu().numpy() for name, view in decoded.items()}


def continue_clip(
    dynamics: Dynamics,
    seen: Latent,
    context: int,
    actions: Tensor,
    noise: Noise,
    steering: Steering = RECORDED,
) -> Tensor:
    """What is decodable of as many frames as there are `actions`."""
    if not steering.actor:
        clip = dynamics.whole_clip(seen, context, actions, steering, noise)
        if clip is not None:
            return clip
    observed, start = dynamics.observe(seen, actions[:, : context - 1]), context - 1
    if not (steps := actions.shape[1] - context):
        return dynamics.decodable(observed)
    if steering.actor:
        imagined = rollout(dynamics, observed, start, steering.actor(noise), steps, noise)
    else:
        imagined = replay(dynamics, observed, start, actions[:, start:-1], noise)
    return dynamics.decodable(States.joined([observed, imagined.states.between(1)]))


@torch.inference_mode()
def interpolate(model: WorldModel[Any], frames: Frames, doublings: int, seed: int) -> Frames:
    """uint8 views (B, T, ..) at `2 ** doublings` times the frame rate."""
    if not (model.decoder and doublings):
        return frames
    noise = Noise(seed, next(model.parameters()).device)
    views = {
        k: to_signed(torch.from_numpy(v).to(noise.generator.device)) for k, v in frames.items()
    }
    for _ in range(doublings):
        views = model.decoder.interpolate(views, noise)
    return {name: to_uint8(view).cpu().numpy() for name, view in views.items()}
