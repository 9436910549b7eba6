"""The flow-matching head."""

import torch

from dreamformer import registry
from dreamformer.nn.noise import Noise
from dreamformer_schemas.data import DataSpec

SPEC = DataSpec(cameras={}, vectors={"place": 1}, action_size=1)


def head(**settings):
    torch.manual_seed(0)
    return registry.build(registry.configure("head", "flow", chunk=2, **settings), 1, SPEC)


def test_euler_steps_follow_the_velocity_from_time_zero():
    flow = head(steps=4)
    flow.velocity = lambda _, chunks, time: time.unsqueeze(-1) + chunks
    # x <- x + (t + x) / 4 at t = 0, 1/4, 1/2 and 3/4 gives 0, 1/16, 13/64 and 113/256.
    assert (flow.sample(torch.zeros(1, 1, 1), Noise(0), greedy=True) == 113 / 256).all()


def test_it_goes_one_way_or_the_other_and_never_between():
    flow, noise = head(width=48, depth=2, steps=16), Noise(0)
    optimizer = torch.optim.Adam(flow.parameters(), 5e-3)
    features, mask = torch.zeros(256, 1, 1), torch.ones(256, 1, 2, dtype=torch.bool)
    ways = torch.tensor([-0.8, 0.8]).repeat(128).view(256, 1, 1, 1).expand(256, 1, 2, 1)
    for _ in range(400):
        optimizer.zero_grad()
        flow.loss(features, ways, mask, noise).backward()
        optimizer.step()
    chunks = flow.sample(features, noise).flatten(1)
    left, right = (((chunks - way).abs() < 0.25).all(1).float().mean() for way in (-0.8, 0.8))
    assert min(left, right) > 0.35 and left + right > 0.9


def test_a_scaled_flow_learns_the_same_actions_in_their_own_units():
    flow, actions = head(scale=4), torch.full((1, 1, 2, 1), 0.2)
    flow.velocity = lambda _, chunks, time: (0.8 - chunks) / (1 - time.unsqueeze(-1))
    features, mask = torch.zeros(1, 1, 1), torch.ones(1, 1, 2, dtype=torch.bool)
    assert flow.loss(features, actions, mask, Noise(0)) < 1e-9
    assert (flow.sample(features, Noise(0)) - actions).abs().max() < 1e-6
