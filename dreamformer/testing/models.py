"""The contracts of tokenizers, video decoders and rewards."""

import numpy as np
import torch
from torch import Tensor

from dreamformer import registry
from dreamformer.data.latents import CODE
from dreamformer.data.random_language import RandomLanguage
from dreamformer.interfaces.sequence_model import States
from dreamformer.interfaces.tokenizer import Views
from dreamformer.nn.noise import WHOLE, Noise
from dreamformer.nn.pixels import to_signed
from dreamformer.testing.promises import (
    require,
    require_alike,
    require_learning,
    require_shape,
    with_a_twin,
)
from dreamformer.testing.registration import check_config
from dreamformer.testing.stand_ins import (
    SPEC,
    B,
    NoiseCodes,
    T,
    noise_latent,
    noise_views,
)
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import LatentSpec, RewardConfig, TokenizerConfig
from dreamformer_schemas.video import DecoderConfig


def check_tokenizer(config: TokenizerConfig, spec: DataSpec = SPEC) -> None:
    check_config(config)
    model, twin = with_a_twin(lambda: registry.build(config, spec))
    shape, frames = config.latent(spec), noise_views(spec)
    views = {name: frames[name].clone() for name in config.fields(spec)}
    code, width = model.encode(views), 1 if shape.vocabulary else shape.width
    require_shape(code, (B, T, shape.tokens, width), "the code")
    require(
        all(views[name].equal(frames[name]) for name in views), "encode must not edit its views"
    )
    require_alike(twin.encode(views), code, "the saved weights must decide the code")
    alone = model.encode({name: view[1:, 2:3] for name, view in views.items()})
    require_alike(alone, code[1:, 2:3], "a frame's code must not depend on other frames")
    if shape.vocabulary:
        ids = not code.is_floating_point() and 0 <= code.min() <= code.max() < shape.vocabulary
        require(ids, "the code must be integer ids within the vocabulary")
    cached = code.detach() if shape.vocabulary else code.detach().half()
    require_shape(cached, code.shape, "the code, in the cache's fp16,")
    z = model.sample(cached, Noise(0)).z
    require_shape(z, (B, T, shape.tokens, shape.width), "z")
    require_alike(model.sample(cached, Noise(0)).z, z, "sample must draw from its noise alone")
    decoded = model.decode(model.sample(code, Noise(0)).z) if config.decodes else {}
    cameras = config.views(spec) if config.decodes else {}
    require(decoded.keys() == cameras.keys(), "decode must give each of its cameras")
    for name, view in decoded.items():
        require_shape(view, views[name].shape, f"the decoded {name}")
    model.train()
    require_learning(model, model.losses(views, model.sample(model.encode(views), Noise(0))))
    require_learning(model, model.learn(views, Noise(0)))


def check_decoder(config: DecoderConfig, latent: LatentSpec, spec: DataSpec = SPEC) -> None:
    check_config(config)
    config.check(latent, spec.cameras)
    model, twin = with_a_twin(lambda: registry.build(config, latent, spec.cameras))

    def grey(z: Tensor) -> Views:
        return {name: z.new_zeros(*z.shape[:2], *size, 3) for name, size in spec.cameras.items()}

    model.follow(grey)
    twin.follow(grey)
    for length in (1, 2 * config.frames):
        z = noise_latent(latent, length, 0).z
        decoded, again = model.decode(z, Noise(0)), twin.decode(z, Noise(0))
        for name, size in spec.cameras.items():
            require_shape(decoded[name], (B, length, *size, 3), f"the decoded {name}")
            require_alike(again[name], decoded[name], "its weights and noise must decide a video")
    frames = noise_views(spec, config.frames)
    views = {name: frames[name] for name in spec.cameras}
    signed = {name: to_signed(view) for name, view in views.items()}
    for name, view in model.interpolate(signed, Noise(0)).items():
        require_shape(view, (B, 2 * config.frames - 1, *spec.cameras[name], 3), f"doubled, {name}")
        require_alike(
            view[:, ::2], signed[name], "interpolate must keep the frames that it is given"
        )
    z = noise_latent(latent, config.frames, 0).z
    require_learning(model, model.train().losses(views, z, Noise(0)))


def check_reward(config: RewardConfig) -> None:
    check_config(config)
    if config.learnt:
        _check_goal_reward(config)
        return
    reward, noise = registry.build(config), Noise(0)
    imagined, expert = (States(noise.normal((B, T, 6)), noise.normal((B, T, 1, 8))) for _ in "ab")
    rewards = reward(imagined, expert)
    require_shape(rewards, (B, T), "the reward")
    alone = reward(*(States(each.h[1:], each.z[1:]) for each in (imagined, expert)))
    require_alike(alone, rewards[1:], "a rollout's reward must not depend on the rest of the batch")
    require((reward(expert, expert) > rewards).all(), "the expert's own states must earn more")
    lowered = [States(each.h.bfloat16(), each.z.bfloat16()) for each in (imagined, expert)]
    require(reward(*lowered).dtype == torch.float32, "the reward must be fp32, whatever the states")
    for states in (imagined, expert):  # a root has no gradient where the two are equal
        h, z = (each.clone().requires_grad_() for each in (states.h, states.z))
        total = reward(States(h, z), expert).sum()
        require(total.requires_grad, "gradients must reach the imagined states")
        for gradient in torch.autograd.grad(total, (h, z), materialize_grads=True):
            require(gradient.isfinite().all(), "the reward's gradient must be finite")


def _check_goal_reward(config: RewardConfig) -> None:
    width, noise, language = 8, Noise(0), RandomLanguage(6)
    reward, twin = with_a_twin(lambda: registry.build(config, width, language.width))
    z, sentence = noise.normal((B, T, width)).requires_grad_(), language.embed(["up", "down"])
    judged = reward.judge(z[:, :1], z, sentence)
    for values, again in zip(judged, twin.judge(z[:, :1], z, sentence), strict=True):
        require_shape(values, (B, T), "a judgement")
        require(0 <= values.min() <= values.max() <= 1, "a judgement must lie between 0 and 1")
        require_alike(again, values, "the saved weights must decide a judgement")
    alone = reward.judge(z[1:, :1], z[1:, :2], sentence[1:]).done
    require_alike(alone, judged.done[1:, :2], "a frame must be judged apart from the rest")
    (gradient,) = torch.autograd.grad(reward(z[:, :1].detach(), z, sentence).sum(), z)
    require(gradient.any() and gradient.isfinite().all(), "gradients must reach the latents")
    sampler = reward.sampler(NoiseCodes(width), "training", language)
    batch = sampler(np.random.default_rng(0), WHOLE)
    require_learning(reward.train(), reward.losses(batch[CODE].flatten(2), batch, noise))
