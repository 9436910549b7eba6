import pickle
from contextlib import closing

import numpy as np
import pytest
from pytest import approx

from dreamformer_plugins.calvin.scenes import HOME, SCENES, random_state, tool_pose
from dreamformer_plugins.calvin.tasks import TASKS
from dreamformer_schemas.base import UserError

SMALL = {"rgb_static": (64, 64), "rgb_gripper": (32, 32)}
STILL = np.array([0, 0, 0, 0, 0, 0, 1], np.float32)


def at_home(*fittings):
    """A block under the hand, and two far from it."""
    spots = [(0.03, -0.12, 0.46), (0.3, -0.1, 0.46), (-0.3, 0.09, 0.461)]
    blocks = [value for spot in spots for value in (*spot, 0, 0, 0)]
    return {"robot_obs": np.array(HOME), "scene_obs": np.array([*(fittings or [0] * 6), *blocks])}


def rummage(simulator, seed, cameras):
    """Reach down to the block and flail there. Returns every frame, and the count of touches."""
    simulator.reset(at_home())
    actions = np.random.default_rng(seed).uniform(-1, 1, (50, 7)).astype(np.float32)
    actions[:14] = (0, 0.4, -0.4, 0, 0, 0, 1)
    frames, touches = [simulator.observe(cameras)], 0
    for action in actions:
        simulator.step(action)
        frames.append(simulator.observe(cameras))
        touches += len(simulator.snapshot()["robot_info"]["contacts"])
    return {field: np.stack([frame[field] for frame in frames]) for field in frames[0]}, touches


def test_an_episode_replays_bit_for_bit_whatever_ran_before(benchmark, desk):
    with closing(benchmark.simulator("D", "tiny")) as fresh:
        expected, touches = rummage(fresh, 0, SMALL)
    assert touches > 5
    used = desk("D")
    used.reset(at_home(0.2, 0.1, 0.015, 0.08, 1, 1))
    used.step(-STILL)
    used.observe(SMALL)
    rummage(used, 1, {"rgb_static": (20, 20)})
    np.testing.assert_equal(rummage(used, 0, SMALL)[0], expected)
    np.testing.assert_equal(rummage(used, 0, {})[0]["scene_obs"], expected["scene_obs"])


def test_observations_follow_the_spec(benchmark, desk):
    desk("D").reset(at_home())
    seen = desk("D").observe(benchmark.spec.cameras)
    assert {field: (value.shape, value.dtype) for field, value in seen.items()} == {
        "rgb_static": ((200, 200, 3), np.uint8),
        "rgb_gripper": ((84, 84, 3), np.uint8),
        "robot_obs": ((15,), np.float32),
        "scene_obs": ((24,), np.float32),
    }
    assert seen["robot_obs"] == approx(HOME, abs=1e-4)
    assert seen["scene_obs"] == approx(at_home()["scene_obs"], abs=0.01)
    assert desk("D").observe({"rgb_static": (24, 40)})["rgb_static"].shape == (24, 40, 3)


def test_the_arm_lags_its_target_as_in_calvin(desk):
    simulator, travelled = desk("D"), []
    simulator.reset(at_home())
    for push in [1] * 8 + [0] * 3:
        simulator.step(np.array([push, 0, 0, 0, 0, 0, 1], np.float32))
        travelled.append(1000 * (simulator.observe({})["robot_obs"][0] - HOME[0]))
    assert travelled == approx([10, 25, 42, 61, 80, 99, 118, 137, 148, 153, 156], abs=1)


def test_a_block_is_held_by_friction_alone(desk):
    def height_after_lifting(friction):
        simulator = desk("D")
        simulator.reset(at_home())
        simulator.world.bullet.changeDynamics(
            simulator.world.blocks["red"], -1, lateralFriction=friction
        )
        moves = [((0, 0.56, 0), 1), ((0, 0, -0.55), 1), ((0, 0, 0), -1), ((0, 0, 0.5), -1)]
        for motion, gripper in moves:
            for _ in range(10):
                simulator.step(np.array([*motion, 0, 0, 0, gripper], np.float32))
        return simulator.observe({})["scene_obs"][8]

    assert height_after_lifting(0.7) > 0.53
    assert height_after_lifting(0.0) < 0.47


@pytest.mark.parametrize(("switch", "bulb", "then"), [(0.088, 0, 1), (0, 1, 1), (0, 0, 0)])
def test_the_bulb_follows_the_switch_only_when_it_crosses(desk, switch, bulb, then):
    desk("D").reset(at_home(0, 0, 0, switch, bulb, 0))
    assert desk("D").observe({})["scene_obs"][4] == bulb
    desk("D").step(STILL)
    assert desk("D").observe({})["scene_obs"][4] == then


@pytest.mark.parametrize("scene", SCENES)
def test_random_starts_are_valid_and_varied(desk, scene):
    simulator, rng = desk(scene), np.random.default_rng(0)
    states, supports = [random_state(scene, rng) for _ in range(25)], set()
    for state in states:
        simulator.reset(state)
        info = simulator.snapshot()
        assert not info["robot_info"]["contacts"]
        table = info["scene_info"]["fixed_objects"]["table"]
        for block in info["scene_info"]["movable_objects"].values():
            [(body, link)] = {(contact[2], contact[4]) for contact in block["contacts"]}
            assert body == table["uid"]
            assert min(contact[8] for contact in block["contacts"]) > -2e-4
            supports.add(link)
        for _ in range(8):
            simulator.step(STILL)
        seen = simulator.observe({})
        assert seen["robot_obs"][:3] == approx(state["robot_obs"][:3], abs=0.001)
        assert seen["scene_obs"] == approx(state["scene_obs"], abs=0.01)
    assert supports == {table["links"][f"{name}_link"] for name in ("base", "plank", "drawer")}
    slider, drawer, _, _, bulb, led = np.array([state["scene_obs"][:6] for state in states]).T
    assert min(len(set(slider)), len(set(drawer))) > 3
    assert set(bulb) == set(led) == {0, 1}
    assert np.ptp([state["robot_obs"][:3] for state in states], axis=0).min() > 0.05


def test_the_tool_pose_of_a_start_is_the_simulators(desk):
    state = random_state("D", np.random.default_rng(3))
    desk("D").reset(state)
    seen = desk("D").observe({})["robot_obs"]
    assert tool_pose(seen[7:14]) == approx(seen[:6], abs=1e-4)


def test_the_benchmark_is_never_official_and_has_a_sentence_for_each_task(benchmark):
    copy = pickle.loads(pickle.dumps(benchmark))
    assert copy.official_steps is None
    assert len({copy.sentence(task) for task in TASKS}) == 34


def test_mistakes_are_named(benchmark, desk):
    with pytest.raises(UserError, match="no scene 'E'"):
        benchmark.simulator("E", "tiny")
    with pytest.raises(UserError, match="tiny"):
        benchmark.simulator("D", "egl")
    desk("D").reset(at_home())
    with pytest.raises(UserError, match="24 finite numbers"):
        desk("D").reset(at_home(0, 0))
    for action in (STILL[:6], STILL * np.nan):
        with pytest.raises(UserError, match="7 finite numbers"):
            desk("D").step(action)
    desk("D").step(STILL)
    assert desk("D").observe({})["robot_obs"][:3] == approx(HOME[:3], abs=0.001)
