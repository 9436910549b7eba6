import itertools
from contextlib import closing

import numpy as np
import pytest

from dreamformer_plugins.calvin.scenes import HOME, SCENES, random_state
from dreamformer_plugins.desk.cameras import STATIC_LENS, STATIC_VIEW, Cameras

SMALL = {"rgb_static": (64, 64), "rgb_gripper": (32, 32)}
STATE = np.array([0] * 6 + [v for x in (0.02, 0.11, 0.2) for v in (x, -0.07, 0.46, 0, 0, 1.5)])


def picture(simulator, scene_obs=STATE, robot_obs=HOME, camera="rgb_static"):
    simulator.reset({"robot_obs": robot_obs, "scene_obs": scene_obs})
    return simulator.observe(SMALL)[camera].astype(int)


def changed(first, second):
    """How many pixels differ clearly."""
    return (np.abs(first - second).max(axis=-1) > 40).sum()


def test_merged_layers_equal_one_plain_rendering(tmp_path):
    rng = np.random.default_rng(0)
    with closing(Cameras("B", tmp_path)) as cameras:
        for size in [(64, 64), (64, 64), (200, 200), (64, 64), (30, 50)]:
            state = random_state("B", rng)
            merged = cameras.take({"rgb_static": size}, state["robot_obs"], state["scene_obs"])
            plain = cameras.render(size, STATIC_VIEW, STATIC_LENS).picture()
            # Where two surfaces meet, rounding may pick either.
            assert (merged["rgb_static"] != plain).any(axis=-1).mean() < 0.001


@pytest.mark.parametrize("scene", SCENES)
def test_doors_switch_and_lights_show_in_a_small_view(desk, scene):
    before = picture(desk(scene))
    for item, value, pixels in [(0, 0.1, 50), (1, 0.1, 50), (3, 0.088, 20), (4, 1, 10), (5, 1, 20)]:
        after = STATE.copy()
        after[item] = value
        assert changed(before, picture(desk(scene), after)) >= pixels, item


@pytest.mark.parametrize("scene", SCENES)
def test_each_block_shows_in_its_own_colour_in_a_small_view(desk, scene):
    seen = picture(desk(scene))
    lit = {"red": (1, 0, 0), "blue": (0, 0, 1), "pink": (1, 0, 1)}
    columns = []
    for colour in SCENES[scene].blocks:
        mask = np.where(lit[colour], seen > 140, seen == 0).all(axis=-1)
        assert mask.sum() >= 10
        columns.append(mask.nonzero()[1].mean())
    assert columns == sorted(columns)


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize(("camera", "pixels"), [("rgb_static", 8), ("rgb_gripper", 50)])
def test_the_fingers_show_in_a_small_view(desk, scene, camera, pixels):
    shut = np.array(HOME)
    shut[6] = 0
    views = [picture(desk(scene), robot_obs=robot, camera=camera) for robot in (HOME, shut)]
    assert changed(*views) >= pixels


def test_the_scenes_look_different(desk):
    views = [picture(desk(scene)) for scene in SCENES]
    assert min(changed(*pair) for pair in itertools.combinations(views, 2)) > 200
