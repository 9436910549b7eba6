import pytest
import torch
from pydantic import ValidationError

import toys
from dreamformer import registry, testing
from dreamformer.interfaces.planner import Futures
from dreamformer.interfaces.sequence_model import Rollout, States
from dreamformer.nn.noise import Noise


class Travel(Futures):
    """The cost is |sum of actions - target|^2 + sum of |action|^2, and the policy wanders."""

    def __init__(self, *target):
        self.target, self.asked = torch.tensor(target), []

    def of_policy(self, count, steps):
        return self.of_actions(2 * Noise(0).uniform((count, steps, 2)) - 1)

    def of_actions(self, actions):
        self.asked.append(actions)
        return Rollout(States(actions, actions), actions, None)

    def score(self, rollout):
        missed = rollout.actions.sum(1) - self.target
        return -missed.square().sum(1) - rollout.actions.square().sum((1, 2))


def planner(**settings):
    return registry.build(registry.configure("planner", "cem", **settings))


def test_it_finds_a_known_optimum():
    """With H actions, each is best at target / (H + 1)."""
    plan = planner(horizon=3).plan(Travel(2.0, -1.0), 2, Noise(1))
    torch.testing.assert_close(plan, torch.tensor([[0.5, -0.25]] * 2), atol=0.01, rtol=0)


def test_it_finds_an_optimum_at_the_limit_and_never_dreams_beyond_it():
    futures = Travel(8.0, 0.0)
    plan = planner(horizon=3).plan(futures, 3, Noise(1))
    torch.testing.assert_close(plan, torch.tensor([[1.0, 0.0]] * 3), atol=0.05, rtol=0)
    assert torch.stack(futures.asked).shape == (30, 300, 3, 2)
    assert torch.stack(futures.asked).abs().max() == 1


def test_the_mean_of_the_elites_is_a_candidate_in_the_next_round():
    futures = Travel(2.0, -1.0)
    planner(samples=8, elites=2, rounds=2).plan(futures, 1, Noise(1))
    first, second = futures.asked
    best = futures.score(Rollout(None, first, None)).argsort()[-2:]
    torch.testing.assert_close(second[0], first[best].mean(0))


def test_elites_that_are_all_the_samples_are_refused():
    with pytest.raises(ValidationError, match="must be below samples"):
        planner(samples=30)


def test_an_agent_plans_with_it_under_its_judge():
    cem = 'agent.inference.planner={name="cem", samples=6, elites=2, rounds=2, horizon=2}'
    stage = toys.agent_stage(toys.tiny("reward.name=judge", "agent.language_share=1", cem))
    testing.check_policy(stage.eval().policy())
