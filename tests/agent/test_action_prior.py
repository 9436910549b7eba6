from types import SimpleNamespace

import numpy as np
import pytest
import torch

import toys
from dreamformer import registry
from dreamformer.nn.noise import Shard
from dreamformer_plugins.actor.demonstrations import Demonstrations
from dreamformer_schemas.data import DataSpec, Label


def test_the_prior_by_hand():
    experience = SimpleNamespace(
        usual_actions=torch.tensor([[[0.0, 0.5], [0.1, 0.25]]]),
        rollout=SimpleNamespace(actions=torch.tensor([[[0.3, 0.5], [0.0, 0.0]]])),
    )
    loss = registry.build(registry.configure("objective", "action-prior"))(experience).total
    assert loss == pytest.approx((3**2 + 2**2) / 2)


def test_the_usual_actions_are_the_whole_plays_and_the_same_in_every_shard():
    actions = np.stack([np.tile([0.2, 0.6], 200), np.zeros(400)], axis=1).astype(np.float32)
    actions[:10] = -0.1, 0  # the only label is not like the rest
    label, spec = Label(start=0, stop=10, text="go"), DataSpec(cameras={}, action_size=2)
    data = toys.in_memory(spec, [400], {"action": actions}, [label])
    sampler = Demonstrations(toys.tiny().agent, data, "training", toys.RandomWords(), [])
    for shard in (Shard(), Shard(1, 2)):
        batch = sampler(np.random.default_rng(shard.index), shard)
        expected = torch.tensor([[0.39, 0], [0.21, 0.01]]).expand(len(batch["length"]), 2, 2)
        torch.testing.assert_close(batch["usual_actions"], expected, atol=0.03, rtol=0)
        assert batch["usual_actions"][:, 1].gt(0).all()
