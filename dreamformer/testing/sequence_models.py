"""The contracts of both kinds of sequence model."""

from dataclasses import replace

import torch
from torch import Tensor

from dreamformer.dreaming.rollout import replay
from dreamformer.interfaces.sequence_model import SequenceModel, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.interfaces.video_model import Prompt, VideoModel
from dreamformer.loading import build_dynamics
from dreamformer.nn.noise import Noise
from dreamformer.testing.promises import (
    require,
    require_alike,
    require_learning,
    require_shape,
    with_a_twin,
)
from dreamformer.testing.registration import check_config
from dreamformer.testing.stand_ins import SPEC, B, T, noise_latent
from dreamformer_schemas.parts import LatentSpec, SequenceModelConfig, StateSpec

A, TEXT_WIDTH = SPEC.action_size, 6


def check_sequence_model(config: SequenceModelConfig, latent: LatentSpec) -> None:
    """`latent` is what a tokenizer that suits it gives: `tokenizer_config.latent(spec)`."""
    check_config(config)
    state = config.state(latent, T)
    model, twin = with_a_twin(lambda: build_dynamics(config, latent, A, T, TEXT_WIDTH))
    if not config.has_states:
        _check_video(model, twin, latent)
    else:
        _check_states(model, twin, latent, state)


def _check_states(
    model: SequenceModel, twin: SequenceModel, shape: LatentSpec, state: StateSpec
) -> None:
    latent, other = (noise_latent(shape, T, seed) for seed in (0, 1))
    actions = Noise(2).uniform((B, T - 1, A))
    observed = model.observe(latent, actions)
    require_shape(observed.h, (B, T, state.h), "h")
    require_shape(observed.z.flatten(2), (B, T, state.z), "z, flattened,")
    require_shape(model.decodable(observed), latent.z.shape, "what is decodable")
    changed = Latent(
        *(
            torch.cat([a[:, :3], b[:, 3:]], 1)
            for a, b in ((latent.code, other.code), (latent.z, other.z))
        )
    )
    later = twin.observe(changed, torch.cat([actions[:, :2], -actions[:, 2:]], dim=1))
    promise = "a state must follow from the saved weights, and from no later frame or action"
    require_alike(later.features()[:, :3], observed.features()[:, :3], promise)

    def imagine(each: SequenceModel, start: States, plan: Tensor) -> Tensor:
        return replay(each, start, 2, plan, Noise(3)).states.features()

    plan = Noise(4).uniform((B, 2 * T, A)).requires_grad_()  # past the length that it trains on
    imagined = imagine(model, observed, plan)
    require_shape(imagined, (B, 2 * T + 1, state.h + state.z), "an imagined rollout")
    require_alike(imagined[:, 0], observed.features()[:, 2], "a rollout must begin at its start")
    promise = "a rollout must follow from its start and its noise, and from no later frame"
    require_alike(imagine(twin, later, plan), imagined, promise)
    futures = replay(model, observed, 2, plan[:, :1].repeat_interleave(3, 0), Noise(3), copies=3)
    promise = "each copy of a row must go on from that row's own context"
    require_alike(futures.states.h[1::3, 1], imagined[:, 1, : state.h], promise)
    if state.differentiable:
        steered = (imagined * Noise(5).normal(imagined.shape)).sum()
        found = steered.requires_grad and torch.autograd.grad(steered, plan, allow_unused=True)[0]
        require(isinstance(found, Tensor) and found[:, 0].any(), "gradients must reach the actions")
    require_learning(model, model.train().losses(latent, actions, 0))


def _check_video(model: VideoModel, twin: VideoModel, shape: LatentSpec) -> None:
    assert shape.vocabulary
    length, noise = 2 * T, Noise(0)
    ids, other = (noise_latent(shape, length, seed).code[..., 0] for seed in (0, 1))
    given = torch.ones(B, length, dtype=torch.bool)
    text = noise.normal((B, length, *model.text_shape))
    prompt = Prompt(noise.uniform((B, length, A)), given, text, given)
    first_frame = (torch.arange(length) == 0)[:, None].expand_as(ids)
    for known in (first_frame, noise.uniform(ids.shape) < 0.5, torch.zeros_like(first_frame)):
        made = model.generate(ids, known, prompt, Noise(1))
        require_shape(made, ids.shape, "the generated ids")
        require(0 <= made.min() <= made.max() < shape.vocabulary, "ids must be in the vocabulary")
        require(made[known].equal(ids[known]), "known tokens must be untouched")
        again = twin.generate(ids.where(known, other), known, prompt, Noise(1))
        require(again.equal(made), "a clip must follow from its known tokens, prompt and noise")
    observed = model.observe(noise_latent(shape, 2, 0), prompt.actions[:, :1])
    stepped = replay(model, observed, 1, prompt.actions[:, :2], Noise(1)).states
    require_shape(stepped.z, (B, 3, shape.tokens, 1), "the ids of a rollout")
    clip, prompt = ids[:, :T], prompt.at(slice(T))
    bare, flipped = (
        prompt.only(),
        replace(prompt.only(), actions=-prompt.actions, text=-prompt.text),
    )
    losses = [model.losses(clip, each, Noise(2)).total for each in (bare, flipped)]
    require(losses[0] == losses[1], "what a prompt leaves out must play no part")
    require_learning(model, model.train().losses(clip, prompt, Noise(2)))
