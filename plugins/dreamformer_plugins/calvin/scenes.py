"""Where things are in CALVIN's scenes A to D, and valid random starts in them.

Metres and radians; +x is right, +y is into the desk and +z is up.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dreamformer.interfaces.policy import Observation

Span = tuple[float, float]

ROBOT_BASE = (-0.34, -0.46, 0.24)
HOME_JOINTS = (
    -1.21779124, 1.03987629, 2.11978254, -2.34205014, -0.87015899, 1.64119093, 0.55344928,
)  # fmt: skip
HOME_POSE = (0.02586889, -0.2313129, 0.5712808, 3.09045411, -0.02908596, 1.50013585)
HOME = (*HOME_POSE, 0.07999963, *HOME_JOINTS, 1.0)  # as robot_obs

TABLE_Z = 0.44  # the shelf's floor is as high
DRAWER_Z = 0.342
DRAWER_TRAVEL = 0.22  # along -y
SWITCH_TRAVEL = 0.088  # along UP_SLOPE
UP_SLOPE = (0.0, 0.5, math.sqrt(3) / 2)
BUTTON_Y = -0.12
BUTTON_RADIUS = 0.04
DOOR_WIDTH = 0.28
BLOCK_WIDTH = 0.04  # and height
SMALL, MEDIUM, LARGE = 0.04, 0.056, 0.08


@dataclass(frozen=True)
class Scene:
    button_x: float
    switch_x: float
    drawer_x: float
    shelf_x: Span
    door_x: float
    """The door's centre with its joint at 0. It travels along -x."""
    door_travel: float
    blocks: dict[str, float]
    """Colour -> length along the block's own x, in the order of scene_obs."""
    table_spawn_x: Span
    shelf_spawn_x: tuple[Span, Span]
    """Left and right."""


SCENES = {
    "A": Scene(
        button_x=-0.28,
        switch_x=0.30,
        drawer_x=0.10,
        shelf_x=(-0.36, 0.16),
        door_x=0.04,
        door_travel=0.28,
        blocks={"pink": SMALL, "blue": LARGE, "red": MEDIUM},
        table_spawn_x=(-0.2, 0.35),
        shelf_spawn_x=((-0.32, -0.16), (-0.05, 0.13)),
    ),
    "B": Scene(
        button_x=0.28,
        switch_x=-0.32,
        drawer_x=0.18,
        shelf_x=(-0.18, 0.34),
        door_x=0.228,
        door_travel=0.304,
        blocks={"red": SMALL, "blue": LARGE, "pink": MEDIUM},
        table_spawn_x=(-0.35, 0.15),
        shelf_spawn_x=((-0.12, 0.06), (0.15, 0.33)),
    ),
    "C": Scene(
        button_x=-0.12,
        switch_x=-0.32,
        drawer_x=0.10,
        shelf_x=(-0.18, 0.34),
        door_x=0.20,
        door_travel=0.24,
        blocks={"blue": SMALL, "red": LARGE, "pink": MEDIUM},
        table_spawn_x=(0.0, 0.35),
        shelf_spawn_x=((-0.12, 0.06), (0.15, 0.30)),
    ),
    "D": Scene(
        button_x=-0.12,
        switch_x=0.30,
        drawer_x=0.18,
        shelf_x=(-0.36, 0.16),
        door_x=0.04,
        door_travel=0.28,
        blocks={"red": MEDIUM, "blue": SMALL, "pink": LARGE},
        table_spawn_x=(0.0, 0.35),
        shelf_spawn_x=((-0.32, -0.16), (-0.05, 0.13)),
    ),
}

# The Panda's modified Denavit-Hartenberg rows (a, d, alpha); the last reaches the tool's centre.
_QUARTER = math.pi / 2
_LINKS = (
    (0.0, 0.333, 0.0),
    (0.0, 0.0, -_QUARTER),
    (0.0, 0.316, _QUARTER),
    (0.0825, 0.0, _QUARTER),
    (-0.0825, 0.384, -_QUARTER),
    (0.0, 0.0, _QUARTER),
    (0.088, 0.107, _QUARTER),
    (0.0, 0.14, 0.0),
)
_FINGER_ROOM = 0.02  # between blocks, and between a block and the button
_SUNK = 1e-5  # so that the first snapshot already shows what a block rests on


def tool_pose(joints: NDArray[np.float64]) -> NDArray[np.float64]:
    """Arm joints (7,) -> the tool's position and Euler angles (6,)."""
    frame = np.eye(4)
    for (a, d, alpha), angle in zip(_LINKS, (*joints, -math.pi / 4), strict=True):
        c, s, ca, sa = math.cos(angle), math.sin(angle), math.cos(alpha), math.sin(alpha)
        frame = frame @ np.array(
            [
                [c, -s, 0, a],
                [s * ca, c * ca, -sa, -sa * d],
                [s * sa, c * sa, ca, ca * d],
                [0, 0, 0, 1],
            ]
        )
    roll, yaw = math.atan2(frame[2, 1], frame[2, 2]), math.atan2(frame[1, 0], frame[0, 0])
    return np.array([*(frame[:3, 3] + ROBOT_BASE), roll, -math.asin(frame[2, 0]), yaw])


def random_state(scene: str, rng: np.random.Generator) -> Observation:
    """A start in which nothing overlaps, the blocks rest and the open hand is in free air."""
    layout = SCENES[scene]
    slider = layout.door_travel * _opening(rng)
    drawer = DRAWER_TRAVEL * _opening(rng)
    bulb, led = rng.integers(2, size=2)
    switch = SWITCH_TRAVEL * abs(bulb - rng.choice([0.0, rng.uniform(0.0, 0.3)]))
    scene_obs = [slider, drawer, 0.0, switch, bulb, led, *_blocks(layout, drawer, rng)]
    return {"robot_obs": _arm(rng), "scene_obs": np.array(scene_obs)}


def _opening(rng: np.random.Generator) -> float:
    return float(rng.choice([0.0, 1.0, rng.uniform()]))


def _arm(rng: np.random.Generator) -> NDArray[np.float64]:
    while True:
        joints = HOME_JOINTS + rng.normal(0.0, 0.2, 7)
        x, y, z, roll, pitch, yaw = pose = tool_pose(joints)
        over_the_desk = -0.2 < x < 0.3 and -0.3 < y < -0.12 and 0.53 < z < 0.65
        pointing_down = abs(roll) > math.pi - 0.25 and abs(pitch) < 0.25
        if over_the_desk and pointing_down and abs(yaw - _QUARTER) < 0.6:
            return np.array([*pose, 0.08, *joints, 1.0])


def _blocks(layout: Scene, drawer: float, rng: np.random.Generator) -> list[float]:
    """Position and Euler angles of each block. The table holds one at least."""
    places = ["table", *rng.choice(["table", "table", "left", "right", "drawer"], 2, replace=False)]
    rng.shuffle(places)
    radii = [math.hypot(length, BLOCK_WIDTH) / 2 for length in layout.blocks.values()]
    button = ((layout.button_x, BUTTON_Y, TABLE_Z), BUTTON_RADIUS)
    while True:  # all are drawn again, since two blocks can leave no room for the third
        spots = [_spot(layout, p, drawer, r, rng) for p, r in zip(places, radii, strict=True)]
        discs = [button, *((spot[:3], r) for spot, r in zip(spots, radii, strict=True))]
        pairs = itertools.combinations(discs, 2)
        if all(math.dist(a, b) > r + s + _FINGER_ROOM for (a, r), (b, s) in pairs):
            rest = BLOCK_WIDTH / 2 - _SUNK
            return [value for x, y, z, yaw in spots for value in (x, y, z + rest, 0, 0, yaw)]


def _spot(
    layout: Scene, place: str, drawer: float, radius: float, rng: np.random.Generator
) -> tuple[float, float, float, float]:
    """A point on a surface, and a yaw, for a block that fits in `radius`."""
    yaw = rng.uniform(-math.pi, math.pi)
    if place == "table":
        return rng.uniform(*layout.table_spawn_x), rng.uniform(-0.14, -0.05), TABLE_Z, yaw
    if place == "drawer":
        x = layout.drawer_x + rng.uniform(-0.11, 0.11)
        return x, rng.uniform(-0.11, -0.06) - drawer, DRAWER_Z, yaw
    left, right = layout.shelf_spawn_x[place == "right"]
    wall = radius + _FINGER_ROOM
    x = rng.uniform(max(left, layout.shelf_x[0] + wall), min(right, layout.shelf_x[1] - wall))
    # The hand enters the shelf with its fingers along x, so blocks there lie along y.
    return x, rng.uniform(0.09, 0.105), TABLE_Z + 0.001, _QUARTER + yaw / 8
