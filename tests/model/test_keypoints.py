"""The parts that the small recipes use in place of the paper's."""

import math

import pytest
import torch
from torch.testing import assert_close

import toys
from dreamformer import registry
from dreamformer.dreaming.rollout import replay
from dreamformer.interfaces.algorithm import Step
from dreamformer.interfaces.sequence_model import States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import WHOLE, Noise
from dreamformer.nn.pixels import color_jitter, rarity_weights
from dreamformer.recipes import load_recipe, override
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec

EYE = DataSpec(cameras={"eye": (22, 26)}, vectors={"arm": 3}, action_size=4)


def small(*changes):
    return override(load_recipe("quickstart", [*toys.KEYPOINTS, *toys.EXACT]), changes)


def squares(count):
    """A red square of 3 pixels that stands still for two frames on grey, and its corner."""
    corners = torch.randint(1, 18, (count, 2))
    frames = torch.full((count, 2, 22, 26, 3), 128, dtype=torch.uint8)
    for frame, (row, column) in zip(frames, corners, strict=True):
        frame[:, row : row + 3, column : column + 3] = torch.tensor([255, 0, 0])
    return {"eye": frames, "arm": torch.rand(count, 2, 3)}, corners.float()


def test_a_point_learns_where_a_small_object_is_from_pictures_alone():
    torch.manual_seed(0)
    tokenizer = registry.build(small("tokenizer.channels=16").tokenizer, EYE)
    optimizer = torch.optim.Adam(tokenizer.parameters(), 5e-3)
    test, corners = squares(200)

    def pixels_off():
        code = torch.nn.functional.pad(tokenizer.encode(test)[:, 0, 0].detach(), (0, 1), value=1)
        return (code @ torch.linalg.lstsq(code, corners).solution - corners).norm(dim=-1).mean()

    before = pixels_off()
    for step in range(200):
        views, _ = squares(16)
        optimizer.zero_grad()
        latent = tokenizer.sample(tokenizer.encode(views), Noise(step))
        tokenizer.losses(views, latent).total.backward()
        optimizer.step()
    assert pixels_off() < min(1, before / 2)


def test_calibration_standardises_the_latent_and_changes_no_picture():
    config = small("tokenizer.proprioception.arm=[2, 0]").tokenizer
    tokenizer, (views, _) = registry.build(config, EYE).eval(), squares(64)
    raw = tokenizer.encode(views)
    painted = tokenizer.decode(raw)["eye"]
    assert raw.shape == (64, 2, 1, config.latent(EYE).width) and painted.shape == views["eye"].shape
    assert torch.equal(raw[:, :, 0, -2:], views["arm"][..., [2, 0]])
    tokenizer.calibrate(views)
    code = tokenizer.encode(views)
    assert code.mean((0, 1)).abs().max() < 1e-3
    assert_close(code[..., -2:].std((0, 1)), torch.ones(1, 2), atol=0.05, rtol=0)
    assert_close(tokenizer.decode(code)["eye"], painted, atol=1e-4, rtol=0)


def test_a_pixel_weighs_by_the_rarity_of_its_colour():
    frame = torch.zeros(1, 5, 13, 3, dtype=torch.uint8)
    frame[0, :, 0, 0] = 255  # 5 red and 60 black; with 4 strays each, roots of 3 and 8
    weights = rarity_weights(frame, 0.5)[0, :, :, 0]
    scale = 65 / (5 / 3 + 60 / 8)
    assert_close(weights[0, :2], torch.tensor([scale / 3, scale / 8]))
    assert rarity_weights(frame, 0).eq(1).all()


def test_a_continuous_rollout_adds_up_the_changes_that_it_would_predict_one_by_one():
    dynamics = toys.world_model(small()).dynamics
    z, actions = torch.randn(3, 7, 1, 12), torch.rand(3, 6, 4)
    observed = dynamics.observe(Latent(z, z), actions)
    dreamt = replay(dynamics, observed, 2, actions[:, 2:6], Noise(0)).states.z
    whole = torch.cat([z[:, :2], dreamt], dim=1)
    changes = dynamics.prior(dynamics.observe(Latent(whole, whole), actions).h)
    assert_close(dreamt.diff(dim=1), changes[:, 3:], atol=1e-5, rtol=0)
    dynamics.predictor.weight.zero_(), dynamics.predictor.bias.zero_()
    ramp = 0.3 * torch.arange(7.0).view(1, 7, 1, 1).expand_as(z)
    assert dynamics.losses(Latent(ramp, ramp), actions, 0).total.item() == pytest.approx(3)


@pytest.mark.parametrize(("name", "expected"), [("cosine", 0.6), ("l2", -(8**0.5))])
def test_the_other_rewards_against_values_worked_by_hand(name, expected):
    reward = registry.build(registry.configure("reward", name, compares="h"))
    ours, theirs = (
        States(torch.tensor([[h]]), torch.rand(1, 1, 1, 2)) for h in ([3.0, 4], [3.0, 0])
    )
    assert reward(ours, theirs).item() == pytest.approx(expected)


def test_the_diagnosis_of_an_actor_that_stands_still(tmp_path, monkeypatch):
    data = toys.write_play(tmp_path / "play")
    recipe = small("agent.horizon=4", "agent.shortest_window=4", "agent.head.chunk=1")
    learner, sampler = toys.learner_and_sampler("agent", recipe, data, tmp_path / "cache")
    stage, (batch,) = learner.algorithm, learner.draw(sampler, 0)
    batch["action"][..., 3] = batch["chunks"][..., 3] = 1
    still = torch.tensor([0, 0, 0, 1.0])
    monkeypatch.setattr(
        stage.model.head, "sample", lambda x, *_, **__: still.expand(*x.shape[:2], 1, 4)
    )
    found = stage.diagnose(batch, Step(0, Noise(0), WHOLE, {}))
    assert found["reward"] == found["reward_of_standing_still"] != found["reward_of_expert_actions"]
    assert_close(found["action_error"], (batch["action"][:, -3:] - still).abs().mean())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("tokenizer.proprioception.arm=[3]", r"entries \[3\] of arm.*arm \(3\)"),
        ("tokenizer.proprioception.leg=[0]", "of leg"),
        ("tokenizer.patch=22", "one cell"),
        ("tokenizer.scenery=ear", "camera ear, but .* eye"),
        ("sequence_model.name=gpt", "gpt needs one categorical token.*1 continuous"),
        ("tokenizer.name=categorical-vae", "stages|needs one continuous"),
    ],
)
def test_parts_that_do_not_fit_are_refused(change, message):
    with pytest.raises(UserError, match=message):
        small(change).state(EYE)


def test_recolouring_keeps_black_and_pure_hues_and_changes_a_wood():
    frames = torch.tensor([[0, 0, 0], [255, 0, 0], [150, 110, 70]], dtype=torch.uint8)
    frames = frames.expand(50, 2, 1, 3, 3)
    black, red, wood = color_jitter(frames, 0.9, Noise(0)).flatten(0, 2).float().unbind(1)
    assert not black.any() and not red[:, 1:].any() and red[:, 0].min() >= 255 * math.exp(-0.45) - 1
    assert wood.std(0).min() > 20 and len(wood.unique(dim=0)) == 100
    assert torch.equal(color_jitter(frames, 0, Noise(0)), frames)


def test_the_decoder_must_give_the_true_colours_of_what_the_encoder_saw_recoloured(monkeypatch):
    recipe, given = small("wm.recolour=1"), {}
    stage, (views, _) = registry.build(recipe.wm, recipe, EYE), squares(4)
    tokenizer = stage.model.tokenizer
    encode = tokenizer.encode
    monkeypatch.setattr(tokenizer, "encode", lambda seen: encode(given.setdefault("seen", seen)))
    monkeypatch.setattr(tokenizer, "losses", lambda target, _: given.setdefault("target", target))
    stage(views, Step(0, Noise(0), WHOLE, {}))
    assert torch.equal(given["target"]["eye"], views["eye"])
    assert not torch.equal(given["seen"]["eye"], views["eye"])


def test_the_scenery_reaches_the_painter_but_not_the_agent():
    stage = toys.agent_stage(small("tokenizer.scenery=eye"))
    tokenizer = stage.setup.world_model.tokenizer
    tokenizer.views[0].scenery.pictures.normal_()
    z = tokenizer.encode({"eye": torch.full((1, 1, 20, 28, 3), 51, dtype=torch.uint8)})
    assert_close(z[0, 0, 0, -3:], torch.full((3,), -0.6))
    other = torch.cat([z[..., :-3], -z[..., -3:]], dim=-1)
    assert not torch.allclose(tokenizer.decode(z)["eye"], tokenizer.decode(other)["eye"], atol=0.01)
    assert torch.equal(
        *(stage.model.see(States(None, x), torch.zeros(1, 0, 4)) for x in (z, other))
    )
