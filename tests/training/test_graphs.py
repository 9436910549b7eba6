"""An update that is captured once and replayed equals one that is run each time."""

from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import toys
from dreamformer.data.sources import open_data
from dreamformer.runtime.processes import Processes
from dreamformer_schemas.base import UserError
from support import DEVICES

SETTINGS = "agent.cloning_weight=1", "agent.warm_start=0.3", "agent.cooldown=0.9"


class Tape(TorchDispatchMode):
    """A graph for the CPU: it repeats the same operators on the same memory, and runs no Python."""

    def __init__(self):
        super().__init__()
        self.calls, self.ran = [], True

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator is not torch.ops.aten._local_scalar_dense.default, "it waits for a value"
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view and operator.namespace == "aten":
            self.calls.append((operator, args, kwargs or {}, result))
        return result

    def register_generator_state(self, generator):
        pass

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, result in [] if self.ran else self.calls:
            again = operator(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if isinstance(old, torch.Tensor) and old is not new:
                    old.copy_(new)
        self.ran = False  # unlike a real capture, its recording has done the first update


@contextmanager
def recording(tape, *_, **__):
    with tape:
        yield


@pytest.fixture
def taped(monkeypatch):
    stand_ins = dict.fromkeys(("Stream", "current_stream", "graph_pool_handle"), Mock())
    for name, value in (stand_ins | {"CUDAGraph": Tape, "graph": recording}).items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)


def learner_of(stage, play, cache, device, *changes):
    recipe, processes = toys.tiny(*SETTINGS, *changes), Processes(torch.device(device))
    return toys.learner_and_sampler(stage, recipe, open_data(play), cache, processes)


@pytest.mark.parametrize("device", DEVICES)
def test_replayed_updates_equal_plain_ones(device, play, tmp_path, request):
    if device == "cpu":
        request.getfixturevalue("taped")
    outcomes = []
    for captured in ("false", "true"):
        changes = f"agent.cuda_graph={captured}", "agent.context=1", "agent.target_interval=5"
        learner, sampler = learner_of("agent", play, tmp_path, device, *changes)
        if (device, captured) == ("cpu", "true"):
            learner.graphs = learner._begin_graphs()
            for group in learner._groups():
                group["capturable"] = False
        terms = [learner.update(learner.draw(sampler, n), n, n / 20) for n in range(20)]
        stage = learner.algorithm
        outcomes.append((terms, stage.model.actor.state_dict(), stage.target.state_dict()))
    assert_close(*outcomes, atol=1e-4, rtol=1e-3)
    assert 2 < sum(map(bool, learner.graphs.captured.values())) <= 4  # contexts by objectives


def test_what_cannot_be_captured_is_refused(play, tmp_path, taped):
    with pytest.raises(UserError, match="accumulate = 1"):
        learner_of("agent", play, tmp_path, "cpu", "agent.accumulate=2")[0]._begin_graphs()
    learner, sampler = learner_of("wm", play, tmp_path, "cpu")
    learner.graphs = learner._begin_graphs()
    with pytest.raises(UserError, match="cannot be captured"):
        learner.update(learner.draw(sampler, 0), 0)
