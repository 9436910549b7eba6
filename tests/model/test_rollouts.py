"""Cached rollouts against computing everything again, and what may not influence them."""

import pytest
import torch
from torch.testing import assert_close

import toys
from dreamformer.dreaming.rollout import rollout
from dreamformer.interfaces.sequence_model import Choice, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn import categorical
from dreamformer.nn.noise import Noise
from dreamformer.runtime.devices import autocast
from dreamformer_plugins.gpt import backbone as gpt
from support import DEVICES


def scene(*overrides, frames=12, device="cpu"):
    model = toys.world_model(toys.tiny(*overrides))
    views = {"eye": torch.randint(256, (3, frames, 20, 28, 3), dtype=torch.uint8)}
    latent = model.tokenizer.sample(model.tokenizer.encode(views), Noise(0))
    latent = Latent(latent.code.to(device), latent.z.to(device))
    actions, actor = torch.rand(3, frames - 1, 4) * 2 - 1, torch.nn.Linear(96, 4)
    return model.to(device), latent, actions.to(device), actor.to(device)


def imagine(dynamics, observed, start, act, steps, noise):
    return rollout(dynamics, observed, start, lambda *at: Choice(act(*at)), steps, noise).states


def uncached(dynamics, latent, actions, start, act, steps, noise):
    z, actions = latent.z[:, : start + 1], actions[:, :start]
    states = dynamics.observe(Latent(z, z), actions).between(start)
    for step in range(steps):
        actions = torch.cat([actions, act(states.between(-1), step)], 1)
        padded = torch.cat([z, z[:, -1:]], 1)
        h = dynamics.observe(Latent(padded, padded), actions).h[:, -1:]
        z = torch.cat([z, categorical.sample(dynamics.prior(h), noise)], 1)
        states = States(torch.cat([states.h, h], 1), z[:, start:])
    return states


def gradient(states, actor):
    weights = torch.linspace(-1, 1, states.features()[0].numel(), device=states.h.device).sin()
    loss = (states.features().flatten(1) * weights).sum()
    return torch.autograd.grad(loss, actor.weight, retain_graph=True)[0]


def closed_loop(actor):
    return lambda state, _: actor(state.features()).tanh()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("start", [0, 4])
@pytest.mark.parametrize("positions", ["learned", "rotary"])
@pytest.mark.parametrize("cache", ["preallocated", "concatenated"])
def test_a_cached_rollout_equals_an_uncached_one_in_value_and_gradient(
    cache, positions, start, device
):
    settings = f"sequence_model.cache={cache}", f"sequence_model.positions={positions}"
    model, latent, actions, actor = scene(*settings, device=device)
    dynamics, given = model.dynamics, (start, closed_loop(actor), 7)
    cached = imagine(dynamics, dynamics.observe(latent, actions), *given, Noise(1, device))
    plain = uncached(dynamics, latent, actions, *given, Noise(1, device))
    assert_close(cached.features(), plain.features(), atol=1e-5, rtol=1e-4)
    assert gradient(plain, actor).abs().max() > 0.1
    for _ in range(2):  # a second backward pass finds the buffers clean
        assert_close(gradient(cached, actor), gradient(plain, actor), atol=1e-4, rtol=1e-4)


def test_compiled_layers_equal_eager_ones_and_do_not_recompile_for_each_step(monkeypatch):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    real = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **k: real(f, backend=backend, fullgraph=True, **k)
    )
    gpt._compiled.cache_clear()
    results = []
    for setting in ("false", "true"):
        model, latent, actions, actor = scene(f"sequence_model.compile={setting}")
        observed = model.dynamics.observe(latent, actions)
        states = imagine(model.dynamics, observed, 2, closed_loop(actor), 9, Noise(1))
        results.append((states.features(), gradient(states, actor)))
    shorter = Latent(latent.code[:, :5], latent.z[:, :5])
    imagine(
        model.dynamics,
        model.dynamics.observe(shorter, actions[:, :4]),
        3,
        closed_loop(actor),
        2,
        Noise(1),
    )
    gpt._compiled.cache_clear()
    assert_close(*results)
    assert len(graphs) == 5  # four functions; the first token's z needs no gradient


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_gradients_point_the_way_of_fp32_ones(device, monkeypatch):
    # Probabilities in place of draws, which rounding could flip.
    monkeypatch.setattr(categorical, "sample", lambda log_probs, _: log_probs.exp().flatten(-2))
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        model, latent, actions, actor = scene(device=device)
        with autocast(torch.device(device), dtype):
            observed = model.freeze(dtype).dynamics.observe(latent, actions)
            states = imagine(model.dynamics, observed, 4, closed_loop(actor), 7, Noise(1, device))
        results.append(gradient(states, actor).flatten())
    assert not torch.equal(*results)
    assert (results[0] - results[1]).norm() < 0.03 * results[0].norm()


def test_a_state_knows_nothing_of_later_frames_or_of_its_own_action():
    model, _, actions, _ = scene()
    frames = torch.randint(256, (3, 12, 20, 28, 3), dtype=torch.uint8)
    other_frames, other_actions = frames.clone(), actions.clone()
    other_frames[:, 6:], other_actions[:, 5:] = 255 - frames[:, 6:], -actions[:, 5:]

    def run(frames, actions):
        torch.manual_seed(0)  # for dropout
        latent = model.tokenizer.sample(model.tokenizer.encode({"eye": frames}), Noise(0))
        observed = model.dynamics.observe(latent, actions)
        imagined = imagine(model.dynamics, observed, 5, lambda *_: torch.ones(3, 1, 4), 4, Noise(1))
        return latent.code, observed.features(), imagined.features()

    model.train()
    first, second = run(frames, actions), run(other_frames, other_actions)
    for ours, theirs in zip(first[:2], second[:2], strict=True):
        assert torch.equal(ours[:, :6], theirs[:, :6])
        assert not torch.equal(ours[:, 6], theirs[:, 6])
    assert torch.equal(first[2], second[2])
    assert not first[1][:, 0, :32].any()  # h is zero without history


def test_a_rollout_goes_on_past_the_trained_length_from_its_last_half():
    model, latent, actions, _ = scene(frames=30)
    dynamics = model.dynamics
    observed = dynamics.observe(Latent(latent.code[:, :1], latent.z[:, :1]), actions[:, :0])
    long = imagine(dynamics, observed, 0, lambda _, step: actions[:, [step]], 29, Noise(1))
    z = long.z[:, 6:13]  # the table has 11 positions, so token 11 follows tokens 6 to 10
    assert long.h.shape[1] == 30
    assert_close(long.h[:, 12], dynamics.observe(Latent(z, z), actions[:, 6:12]).h[:, -1])
