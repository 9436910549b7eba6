"""The live simulator, measured against CALVIN's figures."""

import numpy as np
import pybullet
import pytest
from pytest import approx

from dreamformer_plugins.calvin.scenes import HOME
from dreamformer_plugins.desk.panda import FINGERS, HAND, PADS, TOOL

BASE, BUTTON, SWITCH, SLIDE, DRAWER, LED, LIGHT, PLANK = range(-1, 7)
MARGIN = 0.0021  # PyBullet pads convex meshes by 1 mm, and CALVIN's are up to 1 mm oversize
UP, OUT = np.array([0, 0.5, 0.75**0.5]), np.array([0, -(0.75**0.5), 0.5])
# Button, switch and drawer x; the shelf's ends; the door's centre and travel.
LAYOUTS = {
    "A": (-0.28, 0.30, 0.10, -0.36, 0.16, 0.04, 0.28),
    "B": (0.28, -0.32, 0.18, -0.18, 0.34, 0.228, 0.304),
    "C": (-0.12, -0.32, 0.10, -0.18, 0.34, 0.20, 0.24),
    "D": (-0.12, 0.30, 0.18, -0.36, 0.16, 0.04, 0.28),
}
BLOCKS = {
    "A": [("pink", 0.04), ("blue", 0.08), ("red", 0.056)],
    "B": [("red", 0.04), ("blue", 0.08), ("pink", 0.056)],
    "C": [("blue", 0.04), ("red", 0.08), ("pink", 0.056)],
    "D": [("red", 0.056), ("blue", 0.04), ("pink", 0.08)],
}


def bare(simulator, drawer=0.0):
    """The world with its blocks on the floor, out of the way."""
    blocks = [value for x in (1, 2, 3) for value in (x, 0, 0.02, 0, 0, 0)]
    simulator.reset({"robot_obs": HOME, "scene_obs": [0, drawer, 0, 0, 0, 0, *blocks]})
    return simulator.world


def ray(world, start, direction):
    """The first link that a ray meets, and how far away."""
    _, link, share, *_ = world.bullet.rayTest(start, np.add(start, direction))[0]
    return link, approx(share, abs=MARGIN)


def on_slope(x, up, out):
    return np.array([x, 0.02, 0.44]) + up * UP + out * OUT


def extent(world, body, link):
    """The lowest and the highest corner of a link, in the world."""
    hulls = np.array(world.bullet.getMeshData(body, link)[1])
    position, orientation = world.bullet.getLinkState(body, link)[:2]
    points = hulls @ np.reshape(pybullet.getMatrixFromQuaternion(orientation), (3, 3)).T + position
    return np.array([points.min(axis=0), points.max(axis=0)])


@pytest.mark.parametrize("scene", LAYOUTS)
def test_table_and_cabinet(desk, scene):
    world = bare(desk(scene))
    _, switch, _, left, right, door, _ = LAYOUTS[scene]
    opening = left + 0.05
    assert ray(world, (0.42, -0.1, 1), (0, 0, -1)) == (BASE, 1 - 0.44)
    assert ray(world, (0.42, -1, 0.42), (0, 1, 0)) == (BASE, 1 - 0.18)
    assert ray(world, (1, -0.1, 0.42), (-1, 0, 0)) == (BASE, 1 - 0.44)
    assert ray(world, (-1, -0.1, 0.42), (1, 0, 0)) == (BASE, 1 - 0.44)
    assert ray(world, (0.42, 0.16, 1), (0, 0, -1)) == (BASE, 1 - 0.648)
    assert ray(world, on_slope(switch, 0.2, 0.1), -OUT) == (BASE, 0.1)
    assert ray(world, (opening, 0.1, 0.5), (0, 0, -1)) == (PLANK, 0.06)
    assert ray(world, (opening, 0.15, 0.5), (0, 0, 1)) == (BASE, 0.128)
    assert ray(world, (opening, 0, 0.5), (0, 1, 0)) == (BASE, 0.16)
    assert ray(world, (door, 0.12, 0.5), (-1, 0, 0)) == (BASE, door - left)
    assert ray(world, (door, 0.12, 0.5), (1, 0, 0)) == (BASE, right - door)


@pytest.mark.parametrize("scene", LAYOUTS)
def test_drawer(desk, scene):
    world = bare(desk(scene), drawer=0.22)
    x = LAYOUTS[scene][2]
    inside = (x, -0.28, 0.38)
    assert ray(world, inside, (0, 0, -1)) == (DRAWER, 0.04)
    for direction, distance in [((1, 0, 0), 0.18), ((-1, 0, 0), 0.18), ((0, 1, 0), 0.1)]:
        assert ray(world, inside, direction) == (DRAWER, distance)
    gap = (x, -0.43, 0.36)  # between the front and the handle
    assert ray(world, gap, (0, 1, 0)) == (DRAWER, 0.03)
    assert ray(world, gap, (0, -1, 0)) == (DRAWER, 0.03)
    assert ray(world, (x, -0.47, 0.5), (0, 0, -1)) == (DRAWER, 0.12)
    expected = [(x - 0.22, -0.48, 0.30), (x + 0.22, -0.16, 0.40)]
    assert extent(world, world.desk, DRAWER) == approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize("scene", LAYOUTS)
def test_door_switch_and_button(desk, scene):
    world = bare(desk(scene))
    button, switch, _, _, _, door, travel = LAYOUTS[scene]
    assert extent(world, world.desk, SLIDE)[:, 0] == approx([door - 0.14, door + 0.14], abs=1e-4)
    assert ray(world, on_slope(door + 0.1, 0.1, 0.1), -OUT) == (SLIDE, 0.08)
    assert ray(world, on_slope(door, 0.1, 0.1), -OUT) == (SLIDE, 0.02)
    assert ray(world, on_slope(door + 0.1, 0.1, 0.07), (-1, 0, 0)) == (SLIDE, 0.08)
    low, high = extent(world, world.desk, SWITCH)
    assert (low[0], high[0]) == approx((switch - 0.06, switch + 0.06), abs=1e-4)
    assert ray(world, on_slope(switch, 0.076, 0.1), -OUT) == (SWITCH, 0.044)
    assert ray(world, on_slope(switch, 0.0, 0.045), UP) == (SWITCH, 0.06)
    assert ray(world, (button, -0.12, 0.5), (0, 0, -1)) == (BUTTON, 0.016)
    assert ray(world, (button, -0.2, 0.47), (0, 1, 0)) == (BUTTON, 0.08 - 0.032)
    assert ray(world, (button, -0.2, 0.45), (0, 1, 0)) == (BASE, 0.08 - 0.04)
    limits = [world.bullet.getJointInfo(world.desk, joint)[8:10] for joint in range(4)]
    assert limits == [(0, 0.02), (0, 0.088), (0, travel), (0, 0.22)]


@pytest.mark.parametrize("scene", BLOCKS)
def test_blocks(desk, scene):
    world = bare(desk(scene))
    blocks = desk(scene).snapshot()["scene_info"]["movable_objects"]
    for x, (colour, length) in enumerate(BLOCKS[scene], start=1):
        block = blocks[f"block_{colour}"]
        assert block["current_pos"][0] == approx(x, abs=1e-3)
        assert world.bullet.getCollisionShapeData(block["uid"], -1)[0][3] == approx(
            (length, 0.04, 0.04)
        )
        dynamics = world.bullet.getDynamicsInfo(block["uid"], -1)
        assert (*dynamics[:2], dynamics[7]) == (1.0, 0.7, 0.001)


def test_masses_and_friction_of_the_desk(desk):
    world = bare(desk("D"))
    dynamics = [world.bullet.getDynamicsInfo(world.desk, link) for link in range(BASE, PLANK + 1)]
    assert [info[0] for info in dynamics[:5]] == approx([0, 0.15, 0.24, 1.54, 4.23], abs=0.005)
    assert {info[1] for info in dynamics} == {0.5}
    engine = world.bullet.getPhysicsEngineParameters()
    assert (engine["fixedTimeStep"], engine["numSolverIterations"]) == (1 / 240, 50)
    assert engine["gravityAccelerationZ"] == -9.8


@pytest.mark.parametrize("link", [SLIDE, DRAWER, SWITCH, BUTTON])
@pytest.mark.parametrize(("force", "moves"), [(3.8, False), (4.4, True)])
def test_every_joint_holds_four_newtons(desk, link, force, moves):
    world = bare(desk("D"))
    world.bullet.setGravity(0, 0, 0)
    push = np.multiply(world.bullet.getJointInfo(world.desk, link)[13], force)
    for _ in range(60):
        world.bullet.applyExternalForce(world.desk, link, push, (0, 0, 0), pybullet.LINK_FRAME)
        world.bullet.stepSimulation()
    assert (world.bullet.getJointState(world.desk, link)[0] > 0.001) == moves


def test_fingers(desk):
    world = bare(desk("D"))
    bullet, robot = world.bullet, world.arm.uid
    hand = np.array(bullet.getLinkState(robot, HAND)[4])
    assert np.linalg.norm(bullet.getLinkState(robot, TOOL)[0] - hand) == approx(0.14, abs=1e-5)
    for finger, pad in zip(FINGERS, PADS, strict=True):
        width, _, length = np.ptp(bullet.getMeshData(robot, finger)[1], axis=0)
        assert (width, length) == approx((0.021, 0.096), abs=5e-4)
        width, _, length = np.ptp(bullet.getMeshData(robot, pad)[1], axis=0)
        assert (width, length) == approx((0.018, 0.025), abs=1e-3)
        dynamics = bullet.getDynamicsInfo(robot, finger)
        assert (*dynamics[:2], *dynamics[7:10]) == (0.1, 1.0, 0.1, 1000, 30000)
        dynamics = bullet.getDynamicsInfo(robot, pad)
        assert (dynamics[1], dynamics[7]) == (1.0, 0.001)
