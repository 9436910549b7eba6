"""The paper's objective, with no cloning, learns to reach goals in a world of known dynamics."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import toys
from dreamformer import registry
from dreamformer.interfaces.algorithm import AgentSetup
from dreamformer.interfaces.sequence_model import Dynamics, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn import categorical
from dreamformer.nn.noise import Noise
from dreamformer.training.learner import Learner
from dreamformer_schemas.data import DataIndex, DataSpec, Episode, Label, Origin
from dreamformer_schemas.parts import StateSpec

SPEC = DataSpec(cameras={}, action_size=2)
GOALS = {"go east": (0.6, 0.2), "go north": (-0.3, 0.7)}
STRIDE, FRAMES, EPISODES, UPDATES = 0.15, 20, 60, 300


class Plane(Dynamics):
    """A point that an action moves. Its h has a constant norm, as a LayerNorm's output has."""

    def sample(self, code, noise):
        return Latent(code.float(), code.float())

    def state(self, z):
        return States(torch.cat([(1.5 * z).cos(), (1.5 * z).sin()], dim=-1)[:, :, 0], z)

    def observe(self, latent, actions):
        return self.state(latent.z)

    def step(self, state, action, carry, noise):
        return self.state(state.z + STRIDE * action.unsqueeze(2)), None


def demonstrations():
    """Straight walks to a goal. Their actions are zero: only the states can teach."""
    rng, texts = np.random.default_rng(0), list(GOALS) * (EPISODES // 2)
    paths = [[rng.uniform(-0.8, 0.8, 2)] for _ in texts]
    for path, text in zip(paths, texts, strict=True):
        while len(path) < FRAMES:
            path.append(path[-1] + np.clip(0.5 * (GOALS[text] - path[-1]), -0.1, 0.1))
    code = np.array(paths, np.float32).reshape(-1, 1, 2)
    spans = [{"start": n * FRAMES, "stop": (n + 1) * FRAMES} for n in range(EPISODES)]
    index = DataIndex(
        spec=SPEC,
        origin=Origin(),
        episodes=[Episode(**span) for span in spans],
        labels=[Label(**span, text=text) for span, text in zip(spans, texts, strict=True)],
    )
    return toys.InMemory(index, {"code": code, "action": 0 * code[:, 0]})


@torch.no_grad()
def distances_left(agent):
    """After 30 steps from starts beyond the demonstrations', with a shove at every step."""
    texts, noise = list(GOALS) * 50, Noise(1)
    goal, z = (
        agent.language_goal(toys.RandomWords().embed(texts)),
        2 * noise.uniform((100, 1, 1, 2)) - 1,
    )
    plan = agent.plans.propose(agent.state_code(agent.see(Plane().state(z), None))[:, 0], goal)
    projected = agent.actor.project(torch.cat([goal, categorical.sample(plan, noise)], dim=-1))
    for _ in range(30):
        features, _ = agent.features(agent.see(Plane().state(z), None), projected)
        action = agent.head.sample(features, noise, greedy=True)[:, :, :1]
        z = z + STRIDE * action + 0.01 * noise.normal(z.shape)
    return (z.flatten(1) - torch.tensor([GOALS[text] for text in texts])).norm(dim=-1)


SCORE_FUNCTION = (
    "return_weight=0",
    "objectives.score-function.weight=1",
    "head.log_std=[-1, -1]",
    "discount=0",
)


@pytest.mark.parametrize(
    ("seed", "more", "left"), [(0, (), 0.1), (1, (), 0.1), (0, SCORE_FUNCTION, 0.35)]
)
def test_the_actor_critic_reaches_the_goal_from_perturbed_starts(seed, more, left):
    changes = "context=0", "shortest_window=8", "batch_size=32", "cooldown=0.5", "plan.dropout=0"
    changes += "actor_learning_rate=3e-3", "critic_learning_rate=3e-3", "target_interval=20"
    recipe = toys.tiny(*(f"agent.{change}" for change in changes + more), f"agent.seed={seed}")
    config, shape = recipe.agent, StateSpec(h=4, z=2, differentiable=True)
    assert (config.cloning_weight, recipe.reward.compares) == (0, "both")
    assert more or config.discount == 0.995
    parts = SimpleNamespace(state=lambda _: shape, language=recipe.language, reward=recipe.reward)
    world = SimpleNamespace(tokenizer=Plane(), dynamics=Plane())
    torch.manual_seed(seed)
    stage = registry.build(config, AgentSetup(parts, SPEC, world, toys.RandomWords()))
    learner, sampler = Learner(stage, config, toys.CPU), stage.sampler(demonstrations(), "training")
    assert distances_left(stage.model).median() > 0.5
    for number in range(UPDATES):
        learner.update(learner.draw(sampler, number), number, number / UPDATES)
    assert distances_left(stage.model).quantile(0.95) < left
