"""The RSSM, and the parts of the model-free baselines."""

import numpy as np
import pybullet
import pytest
import torch
from torch.testing import assert_close

import toys
from dreamformer import registry
from dreamformer.data.sources import open_data
from dreamformer.data.writer import new_store
from dreamformer.dreaming.rollout import replay
from dreamformer.interfaces.algorithm import ModelFreeSetup
from dreamformer.interfaces.policy import Goal
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise
from dreamformer.recipes import load_recipe
from dreamformer.runtime.devices import autocast
from dreamformer.training.learner import Learner
from dreamformer_plugins.actor.mixture import Mixture
from dreamformer_plugins.cloning.hand_frame import to_hand, to_world
from dreamformer_plugins.cloning.rnn import RNN
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Label

LUMOS = load_recipe("tiny+lumos", toys.EXACT)
ROBOT = DataSpec(
    cameras={"rgb_gripper": (16, 16)}, vectors={"robot_obs": 6}, action_size=7, binary_actions=(6,)
)


def test_the_rssms_posterior_sees_the_past_and_not_the_future():
    rssm = toys.world_model(LUMOS).dynamics
    code, draws, actions = torch.randn(3, 6, 1, 32), torch.rand(3, 6, 1, 32), torch.rand(3, 5, 4)
    before = rssm.observe(Latent(code, draws), actions)
    code[:, 3] = 9 * torch.randn(3, 1, 32)
    after = rssm.observe(Latent(code, draws), actions)
    assert torch.equal(before.h[:, :4], after.h[:, :4]) and not before.h[:, 0].any()
    moved = (before.memory != after.memory).flatten(2).any(-1).any(0)
    assert moved.tolist() == [False] * 3 + [True] * 3


def test_an_rssm_rollout_steps_as_it_observes_and_carries_gradients_to_the_actions():
    rssm, actions = toys.world_model(LUMOS).dynamics, torch.rand(3, 5, 4, requires_grad=True)
    observed = rssm.observe(Latent(torch.randn(3, 6, 1, 32), torch.rand(3, 6, 1, 32)), actions.data)
    dreamt = replay(rssm, observed, 2, actions[:, 2:], Noise(0)).states
    assert_close(dreamt.h[:, :2], observed.h[:, 2:4])
    dreamt.h[:, -1].sum().backward()
    assert actions.grad.abs().sum((0, 2)).bool().tolist() == [False] * 2 + [True] * 3


def test_the_rssms_decoder_teaches_its_recurrence_and_paints_at_the_datas_size(tmp_path):
    recipe = load_recipe("tiny+lumos", [*toys.EXACT, "sequence_model.kl_weight=0"])
    learner, sampler = toys.learner_and_sampler("wm", recipe, toys.write_play(tmp_path / "a"), None)
    gradients = toys.gradients(learner, sampler)
    assert gradients["model.dynamics.cell.gates.0.weight"].any()
    assert not gradients["model.dynamics.predictor.0.weight"].any()
    tokenizer = learner.algorithm.model.tokenizer
    assert tokenizer.sizes == {"eye": (20, 24)}
    assert tokenizer.decode(torch.zeros(1, 2, 1, 32))["eye"].shape == (1, 2, 20, 28, 3)


def test_a_mixtures_bins_add_up_to_one_and_match_its_draws():
    mixture = Mixture.of(torch.tensor([[[0.0, 1.0], [-0.5, 0.9], [-2.0, -1.0]]]))
    centres = torch.linspace(-1, 1, 5)
    chances = mixture.log_probability(centres[:, None], 5).exp()[:, 0]
    assert chances.sum().item() == pytest.approx(1)
    first = torch.sigmoid(torch.tensor([-0.25 * np.e**2, -1.65 * np.e])).float()
    assert chances[0].item() == pytest.approx((first[0] + np.e * first[1]).item() / (1 + np.e))
    many = Mixture(*(part.expand(20_000, 1, 2) for part in vars(mixture).values()))
    drawn = (many.sample(Noise(0)).clamp(-1, 1) - centres).abs().argmin(-1)
    assert_close(drawn.bincount() / 20_000, chances, atol=0.01, rtol=0)
    assert mixture.likeliest().item() == pytest.approx(0.9)


def test_the_hands_frame_agrees_with_pybullets_rotations():
    angles, motion = np.array([3.0, -0.3, 1.2]), np.array([0.3, -0.5, 0.2, 0.4, 0.1, -0.7])

    def rotation(euler):
        turn = pybullet.getMatrixFromQuaternion(pybullet.getQuaternionFromEuler(euler))
        return np.reshape(turn, (3, 3))

    spin = rotation(angles).T @ rotation(angles + 1e-5 * motion[3:]) / 1e-5
    expected = [*(rotation(angles).T @ motion[:3]), spin[2, 1], spin[0, 2], spin[1, 0], 1]
    action, angles = torch.tensor([*motion, 1]), torch.tensor(angles)
    assert_close(to_hand(action, angles), torch.tensor(expected), atol=1e-4, rtol=0)
    assert_close(to_world(to_hand(action, angles), angles), action)


@pytest.fixture(scope="module")
def errands(tmp_path_factory):
    """The sentence sets the first motion, the picture the second, and the hand is turned."""
    path = tmp_path_factory.mktemp("errands") / "play"
    with new_store(path, ROBOT.changed(actions=ROBOT.dimensions)) as store:
        for way in (-1, 1):
            for light in (-1, 1):
                frames = {name: np.stack([value] * 12) for name, value in seen(light).items()}
                frames["action"] = np.tile([0.6 * way, 0.6 * light, 0, 0, 0, 0, way], (12, 1))
                frames["action"][:, :6] += np.random.default_rng(0).uniform(-0.3, 0.3, (12, 6))
                store.add(frames, [Label(start=0, stop=12, text=f"go {way}")])
    return open_data([path])


class TwoWords:
    def embed(self, sentences):
        return 10 * torch.eye(384)[[int("-" in sentence) for sentence in sentences]]


def seen(light):
    picture = np.full((16, 16, 3), 128 + 100 * light, np.uint8)
    return {"rgb_gripper": picture, "robot_obs": np.float32([0, 0, 0, 3, 0, 1.5])}


def learner_of(name, *changes):
    recipe = load_recipe(f"tiny+{name}", [*toys.EXACT, "agent.plan.dropout=0", *changes])
    torch.manual_seed(0)
    stage = registry.build(recipe.agent, ModelFreeSetup(recipe, ROBOT, TwoWords()))
    return Learner(stage, recipe.agent, toys.CPU)


@pytest.mark.parametrize("name", ["gcbc", "mcil", "hulc"])
def test_a_baseline_learns_to_follow_the_sentence_and_the_picture(name, errands):
    settings = (
        "learning_rate=5e-3",
        "language_share=1",
        "plan.kl_weight=1",
        "cooldown=0.5",
        "head.components=1",
    )
    changes = (f"agent.{each}" for each in (*settings, "inference.sample_actions=false"))
    learner = learner_of(name, *changes)
    sampler = learner.algorithm.sampler(errands, "training")
    for step in range(200):
        learner.update(learner.draw(sampler, step), step, step / 200)
    policy = learner.algorithm.eval().policy()
    for way, light in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
        carry = policy.instruct(Goal(f"go {way}"), policy.start(0))
        actions = []
        for _ in range(30):
            action, carry = policy.act(seen(light), carry)
            actions.append(action)
        expected = [0.6 * way, 0.6 * light, 0, 0, 0, 0, way]
        np.testing.assert_allclose(np.median(actions, axis=0), expected, atol=0.3)


def test_baselines_at_different_steps_act_in_a_batch_as_each_does_alone():
    policy = learner_of("hulc", "agent.head.chunk=2").algorithm.eval().policy()

    def carries():
        for age in (0, 1, 2, 8):
            carry = policy.instruct(Goal("go"), policy.start(age))
            for _ in range(age):
                carry = policy.act(seen(1), carry)[1]
            yield carry

    alone = [policy.act(seen(-1), carry)[0] for carry in carries()]
    together = [action for action, _ in policy.act_batch([seen(-1)] * 4, list(carries()))]
    np.testing.assert_allclose(together, alone, atol=1e-5)


def test_a_divided_batch_has_the_whole_ones_gradients(errands):
    whole, parts = (learner_of("hulc", f"agent.accumulate={count}") for count in (1, 4))
    sampler = whole.algorithm.sampler(errands, "training")
    assert_close(*(toys.gradients(each, sampler) for each in (whole, parts)), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("recipe", "change", "message"),
    [
        ("hulc", "agent.hand_camera=eye", "agent.local_policy=false"),
        ("mcil", "agent.convolutions=[[8, 18, 4]]", "less than 2x2 of eye"),
        ("lumos", "sequence_model.name=continuous-gpt", "1 embedding"),
        ("no-shift", "sequence_model.name=rssm", "such as autoencoder"),
    ],
)
def test_parts_that_do_not_fit_are_refused(recipe, change, message):
    with pytest.raises(UserError, match=message):
        load_recipe(f"tiny+{recipe}", [change]).check_agent(toys.SPEC)


@pytest.mark.parametrize(("dtype", "cudnn"), [(torch.bfloat16, False), (torch.float32, True)])
def test_under_bf16_an_rnn_is_kept_from_cudnn_and_its_fp16(monkeypatch, dtype, cudnn):
    monkeypatch.setattr(torch.nn.RNN, "forward", lambda *_: torch.backends.cudnn.enabled)
    with autocast(torch.device("cpu"), dtype):
        assert RNN(2, 2)(torch.zeros(1, 1, 2)) is cudnn
    assert torch.backends.cudnn.enabled
