"""The frames that any world model predicts from some real ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dreamformer.data.scaling import normalise
from dreamformer.interfaces.data_source import Frames
from dreamformer.interfaces.sequence_model import Act, SequenceModel, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.interfaces.video_model import Prompt, VideoModel
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import to_signed, to_uint8
from dreamformer_schemas.data import ACTION


@dataclass(frozen=True)
class Steering:
    """What a model is told of the future. By default, the recorded actions."""

    actions: bool = True
    text: Tensor | None = None  # for a video model: (B, m, text width)
    outside: Tensor | None = None  # for a video model: (N,), the tokens that every frame gives it
    actor: Callable[[Noise], Act] | None = None  # for a model with states, in the actions' place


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
    z = roll_out(model.dynamics, seen, context, actions, noise, steering)
    if isinstance(model.dynamics, VideoModel):
        z = model.tokenizer.sample(z, noise).z
    painted = model.decoder.decode(z, noise) if model.decoder else model.tokenizer.decode(z)
    return {name: to_uint8(view).cpu().numpy() for name, view in painted.items()}


def roll_out(
    dynamics: SequenceModel | VideoModel,
    seen: Latent,
    context: int,
    actions: Tensor,
    noise: Noise,
    steering: Steering = RECORDED,
) -> Tensor:
    """For as many frames as there are `actions`: a video model's code, or another's z."""
    if isinstance(dynamics, VideoModel):
        return _generate(dynamics, seen.code[..., 0], context, actions, noise, steering)
    observed, following = (
        dynamics.observe(seen, actions[:, : context - 1]),
        actions[:, context - 1 : -1],
    )
    act = steering.actor(noise) if steering.actor else lambda _, step: following[:, [step]]
    imagined = dynamics.imagine(observed, context - 1, act, following.shape[1], noise)
    return dynamics.decodable(States.joined([observed, imagined.between(1)]))


def _generate(
    model: VideoModel, seen: Tensor, context: int, actions: Tensor, noise: Noise, steering: Steering
) -> Tensor:
    (batch, frames, _), device = actions.shape, actions.device
    times = torch.arange(frames, device=device).expand(batch, -1)
    ids = torch.nn.functional.pad(seen, (0, 0, 0, frames - seen.shape[1]))
    known = (times < context).unsqueeze(-1).expand_as(ids)
    if steering.outside is not None:
        known = known | steering.outside.to(device)
    told = steering.text is not None
    text = actions.new_zeros(batch, *model.text_shape) if steering.text is None else steering.text
    text = text.to(device).unsqueeze(1).expand(-1, frames, -1, -1)
    # A sentence is first heard at the last real frame, as a label begins there.
    prompt = Prompt(actions, (times >= 0) & steering.actions, text, (times >= context - 1) & told)
    return model.generate(ids, known, prompt, noise).unsqueeze(-1)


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
