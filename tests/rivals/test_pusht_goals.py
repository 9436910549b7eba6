import json
import runpy
from contextlib import closing
from math import pi

import numpy as np
import pytest

from dreamformer import registry
from dreamformer.bench import rollouts
from dreamformer.data.writer import new_store
from dreamformer.evaluation.environment import open_environment
from dreamformer.evaluation.runner import ChainRunner
from dreamformer.interfaces.policy import Policy
from dreamformer.testing.stand_ins import noise_frames
from dreamformer_plugins.pusht.config import BLOCK, IMAGE, PUSHER
from dreamformer_plugins.pusht.goals import reached
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from support import ROOT

pytest.importorskip("gym_pusht")
SPEC = DataSpec(cameras={IMAGE: (4, 4)}, vectors={PUSHER: 2, BLOCK: 3}, action_size=2)


def recordings(path, **targets):
    """In each subset, the pusher goes from the left of the block toward its target."""
    with new_store(path, SPEC) as store:
        for subset, target in targets.items():
            values = {PUSHER: (100, 270), BLOCK: (256, 256, 0), "action": target}
            frames = {name: np.tile(np.float32(row), (10, 1)) for name, row in values.items()}
            store.add(frames | {IMAGE: np.zeros((10, 4, 4, 3), np.uint8)}, subset=subset)
    return {"name": "pusht-goal", "data": str(path), "distance": 10}


class Toward(Policy):
    fields = (PUSHER, f"goal.{PUSHER}")

    def __init__(self, field):
        self.field = field

    def start(self, seed):
        return None

    def instruct(self, goal, carry):
        return None

    def act(self, observation, carry):
        return observation[self.field], None


@pytest.mark.parametrize(
    ("pusher", "block", "expected"),
    [
        ((12, 0), (0, 15, 0), True),
        ((12, 0), (0, 17, 0), False),  # each is near, but not both together
        ((0, 0), (0, 0, 2 * pi - 0.34), True),
        ((0, 0), (0, 0, 0.36), False),
    ],
)
def test_success_is_20_pixels_and_20_degrees(pusher, block, expected):
    state = {PUSHER: np.array(pusher), BLOCK: np.array(block)}
    assert reached(state, {PUSHER: np.zeros(2), BLOCK: np.zeros(3)}) == expected


def test_the_goal_is_where_held_out_actions_lead(tmp_path):
    env = open_environment(recordings(tmp_path / "d", training=(50, 50), validation=(240, 270)))
    cameras, chain = env.benchmark.spec.cameras, env.benchmark.chains()[0]
    with closing(env.benchmark.simulator("A", env.renderer)) as simulator:
        simulator.start(chain)
        first = simulator.observe(cameras)
        for _ in range(10):
            simulator.step(np.float32([240, 270]))
        last = simulator.observe(cameras)
        assert simulator.snapshot()["reached"] and abs(last[BLOCK][0] - 256) > 20
    assert first[PUSHER].tolist() == [100, 270] and f"goal.{BLOCK}" not in first
    for name in (IMAGE, PUSHER):
        np.testing.assert_array_equal(first[f"goal.{name}"], last[name])
    for field, success, most_steps in ((f"goal.{PUSHER}", 1, 10), (PUSHER, 0, 20)):
        sentences, limit = {chain.tasks[0]: "go"}, env.benchmark.step_limit
        record, actions = ChainRunner(env, lambda f=field: Toward(f), sentences, limit, 0)(chain)
        assert record.metrics == {"success": success} and not record.reasons
        assert len(actions) <= most_steps


def test_recordings_that_give_no_goal_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"sim\.data=PATH"):
        registry.build(registry.configure("benchmark", "pusht-goal"))
    with pytest.raises(UserError, match="no held-out episode"):
        open_environment(recordings(tmp_path / "a", training=(50, 50)))
    env = open_environment(recordings(tmp_path / "b", training=(50, 50), validation=(100, 270)))
    with pytest.raises(UserError, match="Nothing moves"):
        env.benchmark.simulator("A", env.renderer).start(env.benchmark.chains()[0])


def test_the_comparison_trains_plans_and_prints_a_row(tmp_path, monkeypatch, capsys):
    rng, spec = np.random.default_rng(0), SPEC.changed(sensors=(PUSHER,))
    with new_store(tmp_path / "play", spec) as store:
        for subset in ("training", "validation"):
            frames = noise_frames(spec, 26, rng)
            frames |= {PUSHER: 100 + frames[PUSHER], BLOCK: 256 + frames[BLOCK]}
            store.add(frames, subset=subset)
    script = runpy.run_path(str(ROOT / "docs" / "rivals.py"))
    script["CEM"].update(samples=3, elites=2, rounds=1)
    monkeypatch.setattr(rollouts, "in_new_process", lambda work, *given: work(*given))
    script["main"](tmp_path / "play", tmp_path, "tiny", 0.005, 1, ["DINO-WM"])
    header, _, row = (line.split(" | ") for line in capsys.readouterr().out.splitlines())
    assert row[:5] == ["| DINO-WM", "9", "-", "-", "-"] and len(row) == len(header)
    (saved,) = (tmp_path / "dino-wm" / "eval").glob("*/evaluation.json")
    result = json.loads(saved.read_text())
    assert row[-2].startswith(f"{result['metrics']['success']:.0%} (") and not result["standard"]
    assert result["inference"]["planner"]["samples"] == 3
