"""A policy that acts in chunks is drawn only the pictures that it reads."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import toys
from dreamformer.evaluation.environment import open_environment
from dreamformer.evaluation.runner import Driver
from dreamformer.interfaces.policy import Goal
from dreamformer.interfaces.sequence_model import Rollout, States
from dreamformer.recipes import load_recipe, override
from dreamformer.serving.batching import serving
from dreamformer_plugins.dream_imitation.inference import AgentFutures
from dreamformer_plugins.remote.chunks import StatefulPolicy

CHUNKS = "agent.head.chunk=5", "agent.context=2"
PLANNER = 'agent.inference.planner={name="best-of-n", samples=3, horizon=5}'


@pytest.mark.parametrize(
    ("changes", "pattern"),
    [
        (["agent.sees=z"], "x...."),
        (["agent.sees=z", "agent.past_actions=2"], "x...."),
        (["agent.sees=z", PLANNER], "x..xx"),
        ([], "x..xx"),
        (["agent.inference.keep_history=true"], "xxxxx"),
    ],
)
def test_what_it_does_not_look_at_would_not_have_changed_its_actions(changes, pattern, monkeypatch):
    recipe = load_recipe("quickstart", [*toys.KEYPOINTS, *CHUNKS, "agent.sees=both"])
    recipe = override(recipe, ["agent.past_actions=0", "agent.inference.execute=5", *changes])
    policy = toys.agent_stage(recipe).eval().policy()
    pictures = np.random.default_rng(0).integers(0, 256, (15, 20, 28, 3), np.uint8)

    def act():
        carry, actions, looked = policy.instruct(Goal("go"), policy.start(0)), [], ""
        for picture in pictures:
            looked += "x" if policy.looks(carry) else "."
            action, carry = policy.act({"eye": picture * (looked[-1] == "x")}, carry)
            actions.append(action)
        return actions, looked

    sparing, looked = act()
    assert looked == 3 * pattern
    monkeypatch.setattr(policy, "looks", lambda _: True)
    np.testing.assert_array_equal(sparing, act()[0])


class InFours(StatefulPolicy):
    fields = "rgb_static", "robot_obs"

    def __init__(self):
        super().__init__(7)
        self.seen = []

    def ask(self, observation, turn):
        self.seen.append(observation["rgb_static"])
        return np.full((4, 7), -0.9)


def test_the_simulator_draws_once_for_each_chunk_and_the_pictures_are_the_same(monkeypatch):
    env = open_environment({"name": "desk"})

    def drive(policy):
        driver, drawn = Driver(env, "D", policy), []
        observe = driver.simulator.observe
        driver.simulator.observe = lambda cameras: drawn.append(bool(cameras)) or observe(cameras)
        driver.start(env.benchmark.chains()[0], 0)
        assert len(list(driver.follow("go", None, 12))) == 12
        return sum(drawn)

    own, served, always = InFours(), InFours(), InFours()
    with serving(served) as stand_in:
        assert drive(own) == drive(stand_in()) == 3
    monkeypatch.setattr(InFours, "looks", lambda *_: True)
    assert drive(always) == 12 and (own.seen[0] != own.seen[2]).any()
    np.testing.assert_array_equal([own.seen, served.seen], [always.seen] * 2)


def test_a_future_is_scored_by_its_best_moment_and_by_how_soon_that_comes():
    z = torch.tensor([[0.0, 1, 0, 0], [0, 0.6, 0.6, 0.6], [0, 0, 0, 1]])[..., None, None]
    agent = SimpleNamespace(judge=lambda origin, z, sentence: z[..., 0])
    carry = SimpleNamespace(origin=z[:1, :1], sentence=z, condition=z)
    futures = AgentFutures(agent, None, None, None, carry, None)
    assert futures.score(Rollout(States(z, z), None, None)).tolist() == pytest.approx(
        [1, 0.6, 1 / 3]
    )
