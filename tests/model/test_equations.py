"""Each equation of the paper against values worked by hand."""

from math import exp, log

import pytest
import torch
from pytest import approx

import toys
from dreamformer import registry
from dreamformer.dreaming.returns import lambda_returns
from dreamformer.interfaces.algorithm import Step
from dreamformer.interfaces.sequence_model import States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn import categorical
from dreamformer.nn.noise import WHOLE, Noise
from dreamformer.nn.pixels import random_shift
from dreamformer_plugins.actor.plans import contrastive_loss
from dreamformer_plugins.categorical_vae.encoders import SpatialSoftmax

T = torch.tensor
KL_PER_CATEGORY = 0.9 * log(0.9 / 0.5) + 0.1 * log(0.1 / 0.5)  # KL[(.9, .1) || (.5, .5)] = 0.368


@pytest.mark.parametrize(
    ("compares", "expected"), [("h", 6 / 25), ("z", 0), ("both", 6 / 26)], ids=str
)
def test_eq_1_divides_the_dot_product_by_the_larger_squared_norm(compares, expected):
    reward = registry.build(registry.configure("reward", "dream-imitation", compares=compares))
    ours = States(T([[[3.0, 4]]]), T([[[[1.0, 0]]]]))
    theirs = States(T([[[2.0, 0]]]), T([[[[0.0, 1]]]]))
    assert reward(ours, theirs).item() == reward(theirs, ours).item() == approx(expected)


def flat_model(categories, *overrides):
    """Two-class categories, a uniform prior, and a decoder that paints every value 0.5."""
    sizes = [f"tokenizer.categories={categories}", "tokenizer.classes=2"]
    recipe = toys.tiny(*sizes, "tokenizer.unimix=0", "sequence_model.unimix=0", *overrides)
    stage = registry.build(recipe.wm, recipe, toys.SPEC)
    tokenizer, dynamics = stage.model.tokenizer, stage.model.dynamics
    with torch.no_grad():
        for layer in (dynamics.predictor, tokenizer.decoders[0].patches, tokenizer.posterior[-1]):
            layer.weight.zero_()
        dynamics.predictor.bias.zero_()
        tokenizer.decoders[0].patches.bias.fill_(0.5)
        tokenizer.posterior[-1].bias.copy_(T([0.9, 0.1]).log().repeat(categories))
    return stage


def losses_on_black_frames(stage, step=0):
    batch = {"eye": torch.zeros(2, 3, 20, 28, 3, dtype=torch.uint8), "action": torch.zeros(2, 3, 4)}
    return stage(batch, Step(step, Noise(0), WHOLE, {}))


@pytest.mark.parametrize(
    ("step", "beta_3", "beta_4"),
    [(0, 0.1, 1), (62_500, 0.158579, 1.146447), (125_000, 0.3, 1.5), (400_000, 0.5, 2)],
)
def test_eq_3_to_6_weigh_the_four_terms_on_a_cosine_ramp(step, beta_3, beta_4):
    paper = ["tokenizer.reconstruction_weight=0.05", "sequence_model.ramp_steps=250000"]
    total, terms = losses_on_black_frames(flat_model(4, *paper), step)
    reconstruction = 20 * 28 * 3 * 1.5**2
    entropy = -(0.9 * log(0.9) + 0.1 * log(0.1)) / log(2)
    kl = 4 * KL_PER_CATEGORY
    assert terms["reconstruction"].item() == approx(reconstruction)
    assert terms["entropy"].item() == approx(entropy)
    assert terms["dynamics"].item() == terms["representation"].item() == approx(kl)
    assert total.item() == approx(0.05 * reconstruction - 10 * entropy + (beta_3 + beta_4) * kl)


@pytest.mark.parametrize(
    ("term", "moved", "held"),
    [("dynamics", "predictor", "code"), ("representation", "code", "predictor")],
)
def test_eq_6_stops_the_gradient_on_one_side(term, moved, held):
    dynamics = flat_model(4).model.dynamics
    code = T([0.9, 0.1]).log().repeat(1, 2, 1, 4).requires_grad_()
    dynamics.losses(Latent(code, torch.zeros_like(code)), torch.zeros(1, 1, 4), 0).terms[
        term
    ].backward()
    gradients = {"code": code.grad, "predictor": dynamics.predictor.bias.grad}
    assert gradients[moved].abs().sum() > 0
    assert gradients[held] is None


def test_eq_6_gives_each_step_one_free_nat_against_the_next_frames_posterior():
    dynamics = flat_model(4).model.dynamics
    code = T([[0.99, 0.01], [0.5, 0.5], [0.9, 0.1]]).log().repeat(1, 4).view(1, 3, 1, 8)
    terms = dynamics.losses(Latent(code, torch.zeros_like(code)), torch.zeros(1, 2, 4), 0).terms
    assert terms["dynamics"].item() == approx((1 + 4 * KL_PER_CATEGORY) / 2)
    assert terms["representation"].item() == approx((1 + 4 * KL_PER_CATEGORY) / 2)


def test_unimix_keeps_every_class_possible():
    probabilities = categorical.log_probabilities(T([100.0, 0, 0, 0]), 4, 0.01).exp()
    assert probabilities.flatten().tolist() == approx([0.9925, 0.0025, 0.0025, 0.0025])


def test_samples_are_one_hot_follow_their_distribution_and_pass_gradients_straight_through():
    logits = T([0.2, 0.0, 0.8]).add(1e-30).log().requires_grad_()
    z = categorical.sample(categorical.log_probabilities(logits.expand(20_000, 3), 3), Noise(0))
    assert z.sum(-1).eq(1).all() and set(z.unique().tolist()) == {0, 1}
    assert z.mean(0).tolist() == approx([0.2, 0, 0.8], abs=0.01)
    z[0, 0].backward()
    assert logits.grad.tolist() == approx([0.2 * 0.8, 0, -0.2 * 0.8], abs=1e-6)


def test_spatial_softmax_is_the_expected_position():
    maps = torch.full((1, 1, 3, 5), -1e9)
    maps[0, 0, 0, 4], maps[0, 0, 2, 2] = log(3), 0  # 3/4 at (x 1, y -1) and 1/4 at (x 0, y 1)
    assert SpatialSoftmax()(maps).flatten().tolist() == approx([0.75, -0.5])


@pytest.mark.parametrize(("side", "reach"), [(200, 10), (84, 4)])
def test_one_shift_moves_a_whole_trajectory_and_repeats_the_edge(side, reach):
    ramp = torch.arange(side, dtype=torch.uint8)
    frame = torch.stack([*torch.meshgrid(ramp, ramp, indexing="ij"), ramp.expand(side, -1)], -1)
    shifted = random_shift(frame.expand(120, 2, -1, -1, -1), 0.05, Noise(0))
    assert torch.equal(shifted[:, 0], shifted[:, 1])
    offsets = shifted[:, 0, side // 2, side // 2, :2].long() - side // 2
    assert offsets.unique().tolist() == list(range(-reach, reach + 1))
    assert not torch.equal(offsets[:, 0], offsets[:, 1])
    rows = (torch.arange(side) + offsets[:, :1]).clamp(0, side - 1)
    assert torch.equal(shifted[:, 0, :, 0, 0].long(), rows)


def test_lambda_returns():
    # V_1 = 2 + .5 * 20 = 12, and V_0 = 1 + .5 * (.2 * 10 + .8 * 12) = 6.8
    returns = lambda_returns(T([[1.0, 2]]), T([[10.0, 20]]), discount=0.5, td_lambda=0.8)
    assert returns.flatten().tolist() == approx([6.8, 12])


def test_the_plan_kl_sends_four_fifths_of_its_gradient_to_the_proposal():
    q, p = T([[[0.9, 0.1]]]).log().requires_grad_(), T([[[0.5, 0.5]]]).log().requires_grad_()
    loss = categorical.balanced_kl(q, p, 0.8)
    loss.backward()
    assert loss.item() == approx(KL_PER_CATEGORY)
    assert p.grad.flatten().tolist() == approx([-0.8 * 0.9, -0.8 * 0.1])
    assert q.grad[0, 0, 0].item() == approx(0.2 * 0.9 * (log(1.8) + 1))


def test_the_contrastive_loss_is_symmetric_and_ignores_unselected_windows():
    windows, sentences = T([[1.0, 0], [0, 1], [1, 0]]), T([[1.0, 0], [0.6, 0.8], [1, 0]])
    pairs = torch.stack([windows, sentences], 1).requires_grad_()
    margins = [2 - 1.2, 1.6 - 0, 2 - 0, 1.6 - 1.2]  # the logits are [[2, 1.2], [0, 1.6]]
    expected = sum(log(1 + exp(-margin)) for margin in margins) / 4
    assert contrastive_loss(pairs, T([True, True, False]), T(2.0)).item() == approx(expected)
    none = contrastive_loss(pairs, T([False] * 3), T(2.0))
    none.backward()
    assert none == 0 and not pairs.grad.any()


def test_eq_7_is_a_tanh_gaussian_with_a_bounded_deviation():
    head, features = toys.agent_stage(toys.tiny()).model.head, torch.ones(1, 1, 32)
    with torch.no_grad():
        head.readout.weight.zero_()
        head.readout.bias.copy_(T([0.5] * 4 + [0, 50, -50, 0]))
    deviation = T([exp(-1.5), exp(2), exp(-5), exp(-1.5)])
    expected = (0.5 + deviation * Noise(3).normal((1, 1, 1, 4))).tanh()
    torch.testing.assert_close(head.sample(features, Noise(3)), expected)
    likeliest = head.sample(features, Noise(3), greedy=True)
    assert likeliest.flatten().tolist() == approx([0.462117] * 4)
    # At the mean: -log(deviation) - log(2 pi) / 2 - log(1 - 0.462117^2), in each dimension.
    assert head.log_prob(features, likeliest).item() == approx(6 + 4 * (0.240229 - 0.918939), 1e-4)


def test_eq_8_and_9_with_a_constant_reward_and_constant_critics(tmp_path):
    settings = ["agent.horizon=3", "agent.shortest_window=3"]
    recipe = toys.tiny(*settings, "agent.discount=0.5", "agent.td_lambda=0.8")
    data = toys.write_play(tmp_path / "play")
    learner, sampler = toys.learner_and_sampler("agent", recipe, data, tmp_path / "cache")
    stage = learner.algorithm
    stage.reward = lambda imagined, expert: torch.ones(imagined.h.shape[:2])
    with torch.no_grad():
        for critic, value in ((stage.target, 10), (stage.model.critic, 4)):
            critic.head.weight.zero_()
            critic.head.bias.fill_(value)
    terms = learner.average(learner.validate(learner.draw(sampler, 0), 0))
    # V_1 = 1 + .5 * 10 = 6, and V_0 = 1 + .5 * (.2 * 10 + .8 * 6) = 4.4
    assert terms["return"] == approx(5.2)
    assert terms["critic"] == approx((0.4**2 + 2**2) / 2 / 2)
    assert terms["plan_kl"] > 0 and terms["contrastive"] > 0
    actor = -5.2 + 0.1 * terms["plan_kl"] + 3 * terms["contrastive"]
    assert terms["loss"] == approx(actor + terms["critic"], abs=1e-5)
