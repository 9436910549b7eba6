"""`CalvinModel` around a policy that shows what it was given."""

from types import SimpleNamespace

import numpy as np
import pytest

from dreamformer.interfaces.policy import Policy
from dreamformer_plugins.calvin import CalvinModel, harness
from dreamformer_plugins.calvin.benchmark import CalvinTasks
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Origin


class Echo(Policy):
    """Its action holds its seed, its steps, its instructions and a pixel, always in one array."""

    fields = ("rgb_static", "robot_obs")

    def __init__(self):
        self.action = np.zeros(7, np.float32)

    def start(self, seed):
        return seed % 1000, 0, 0

    def instruct(self, goal, carry):
        assert goal.task is None
        return carry[0], carry[1], carry[2] + 1

    def act(self, observation, carry):
        assert {name: value.dtype for name, value in observation.items()} == {
            "rgb_static": np.uint8,
            "robot_obs": np.float32,
        }
        self.action[:4] = *carry, observation["rgb_static"][0, 0, 0]
        self.action[6] = observation["robot_obs"][0]
        return self.action, (carry[0], carry[1] + 1, carry[2])


def raw(pixel=7, x=0.2):
    picture = np.full((200, 200, 4), pixel, np.uint8)[:, :, :3]
    return {"rgb_obs": {"rgb_static": picture}, "robot_obs": np.full(15, x), "depth_obs": {}}


@pytest.fixture
def build(monkeypatch):
    def build(renderer="egl", action_repeat=1, spec=CalvinTasks.spec, **options):
        origin = Origin(simulator="calvin", renderer=renderer, action_repeat=action_repeat)
        stage = SimpleNamespace(data=SimpleNamespace(spec=spec, origin=origin))
        run = SimpleNamespace(trained=lambda _: stage, weights=lambda *_: None)
        monkeypatch.setattr(harness.Run, "open", lambda _: run)
        monkeypatch.setattr(harness, "load_policy", lambda *_, **__: Echo())
        return CalvinModel("a run", **options)

    return build


def test_each_action_is_a_new_array_with_an_exact_gripper(build):
    model = build()
    actions = [model.step(raw(x=x), "open it") for x in (0.2, 0.0, -0.2)]
    assert [action[6] for action in actions] == [1, -1, -1]
    assert [action[1:4].tolist() for action in actions] == [[0, 1, 7], [1, 1, 7], [2, 1, 7]]


def test_a_new_goal_is_passed_on_and_reset_forgets_everything(build):
    model = build()
    first = model.step(raw(), "open it")
    assert model.step(raw(), "close it")[1:3].tolist() == [1, 2]
    model.reset()
    np.testing.assert_array_equal(model.step(raw(), "open it"), first)


def test_randomness_differs_between_seeds_and_between_episodes(build):
    cases = [(0, raw(), "a"), (1, raw(), "a"), (0, raw(pixel=8), "a"), (0, raw(), "b")]
    assert len({build(seed=seed).step(obs, goal)[0] for seed, obs, goal in cases}) == 4


@pytest.mark.parametrize(
    ("obs", "goal", "remedy"),
    [
        (raw(), np.zeros(384), "instruction's text"),
        ({"robot_obs": np.zeros(15)}, "open it", "has no rgb_static"),
        (raw() | {"rgb_obs": {"rgb_static": np.zeros((1, 3, 200, 200))}}, "open it", "unwrapped"),
    ],
)
def test_what_a_wrapper_has_changed_is_refused(build, obs, goal, remedy):
    with pytest.raises(UserError, match=remedy):
        build().step(obs, goal)


def test_a_run_from_another_renderer_is_refused_unless_the_user_insists(build):
    with pytest.raises(UserError, match=r"calvin's tiny renderer.*allow_renderer_mismatch"):
        build(renderer="tiny")
    assert build(renderer="tiny", allow_renderer_mismatch=True).step(raw(), "go").shape == (7,)


def test_another_robots_run_is_refused(build):
    with pytest.raises(UserError, match="are 7 and 7, against 15 and 24"):
        build(spec=CalvinTasks.spec.changed(vectors={"robot_obs": 7, "scene_obs": 7}))


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(UserError, match="There is no run"):
        CalvinModel(tmp_path)


def test_an_action_is_held_as_in_the_training_data_but_not_into_another_instruction(build):
    model = build(action_repeat=3)
    actions = [model.step(raw(), goal) for goal in "aaaab"]
    assert [action[1] for action in actions] == [0, 0, 0, 1, 2]
    assert actions[0] is not actions[1]
