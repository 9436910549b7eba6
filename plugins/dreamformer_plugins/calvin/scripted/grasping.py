"""Taking hold of a block, and letting go of it."""

import math
from collections.abc import Iterator

import numpy as np

from dreamformer_plugins.calvin.scenes import ROBOT_BASE, TABLE_Z
from dreamformer_plugins.calvin.scripted import spots
from dreamformer_plugins.calvin.scripted.motion import (
    FORWARD,
    Command,
    into_cabinet,
    pointing,
    ramp,
    reach,
    withdraw,
)
from dreamformer_plugins.calvin.scripted.world import (
    SHELF_FRONT,
    UP,
    Block,
    Vector,
    World,
    length,
    vector,
)

WIDEST_GRIP = 0.06
LOWEST_TOOL = TABLE_Z + 0.02  # any lower, and the fingertips catch on the table
OPEN_FINGER = 0.048  # from the tool's centre to the middle of an open finger


def lean(point: Vector) -> float:
    """The pitch that keeps the palm off the cabinet or the table's edge, or stretches the arm."""
    if point[2] < TABLE_Z - 0.02:
        return -0.3 * ramp(point[1], -0.26, -0.22)
    return -max(0.4 * ramp(point[1], -0.1, -0.03), 0.6 * _stretch(point))


def _stretch(point: Vector) -> float:
    """From 0, where an upright hand reaches with ease, to 1, where it cannot."""
    return ramp(length(point[:2] - ROBOT_BASE[:2]), 0.72, 0.8)


def grips(world: World, block: Block) -> Iterator[tuple[Vector, float, float]]:
    """Each axis along which the fingers could close, its width, and their crowding (0 to 1)."""
    for axis, half_size in zip(block.axes, block.half_sizes, strict=True):
        if abs(axis[2]) < 0.6 and 2 * half_size < WIDEST_GRIP:
            fingers = block.position + OPEN_FINGER * np.array([axis, -axis])
            yield axis, 2 * half_size, ramp(spots.room(world, fingers, block).min(), 0.02, 0.006)


def grip_yaw(world: World, block: Block, preferred: float) -> float:
    """The yaw that grips two faces with room for the fingers, and is nearest to `preferred`."""
    choices = []
    for axis, width, crowding in grips(world, block):
        square = math.atan2(axis[1], axis[0]) % math.pi - math.pi / 2
        for yaw in (square, square + math.pi):
            # Turning the hand counts a little, so that it does not waver between two choices.
            turn = abs(yaw - preferred) + 0.2 * abs(math.remainder(yaw - world.euler[2], math.tau))
            choices.append((turn + 3 * crowding + 30 * width, yaw))
    return min(choices, default=(0.0, preferred))[1]


def grasp(world: World, block: Block, preferred_yaw: float = FORWARD) -> Command:
    if block.position[1] > SHELF_FRONT:
        skew = np.clip(grip_yaw(world, block, FORWARD) - FORWARD, -0.15, 0.15)
        point = block.position + vector(0, -0.008, 0.003)
        euler = into_cabinet(point[0], FORWARD + skew)
    else:
        yaw = grip_yaw(world, block, preferred_yaw - 0.9 * _stretch(block.position))
        point = block.position + (block.extent(UP) - 0.018) * UP
        euler = pointing(lean(point) * math.sin(yaw), yaw)
    offset = world.tool - point
    arrived = length(offset[:2]) < 0.012 and offset[2] < 0.018
    if world.between_fingers is block and (world.closing or arrived):
        return Command(point, euler, True)
    return reach(world, Command(point, euler, False))


def put(world: World, block: Block, spot: Vector, euler: Vector, slack: float = 0.012) -> Command:
    """Carry the held block until its underside is at `spot`, and open the fingers there."""
    offset = spot + (block.extent(UP) + 0.002) * UP - block.position
    goal = Command(world.tool + offset, euler, True, 0.014)
    if length(offset[:2]) < slack + 0.004 and offset[2] > -0.007:
        return release(world)
    return reach(world, goal, slack)


def release(world: World) -> Command:
    return Command(world.tool + 0.003 * UP, world.euler, False)


def level(world: World, block: Block) -> Vector:
    """The hand's orientation, facing the cabinet, in which the held block lies flat."""
    ahead, _, along = world.hand_axes @ block.axes[np.abs(block.axes[:, 2]).argmax()]
    # Any of the four faces may go down. This one keeps the hand nearest to upright.
    return pointing(math.remainder(math.atan2(ahead, along) + 0.4, math.pi / 2) - 0.4)


def free_hand(world: World, keep: Block | None = None) -> Command | None:
    """Put down whatever is held but `keep`. None once the fingers are free to leave."""
    block = world.pinched
    if block is None or block is keep:
        return None
    resting = block.place or any(world.on(other) is block for other in world.others(block))
    if resting or not world.closing:
        return release(world)
    euler = pointing(max(level(world, block)[1], -0.5))
    return put(world, block, spots.on_table(world, block), euler, 0.02)


def leave(world: World) -> Command:
    """What to do with no task: let go of a block that rests, and get clear."""
    return free_hand(world, world.carried) or withdraw(world)
