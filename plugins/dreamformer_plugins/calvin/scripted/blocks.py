"""The tasks that move blocks. `start` is the world when the instruction was given."""

import math

import numpy as np

from dreamformer_plugins.calvin.scenes import TABLE_Z
from dreamformer_plugins.calvin.scripted import spots
from dreamformer_plugins.calvin.scripted.fixtures import move_door, move_drawer
from dreamformer_plugins.calvin.scripted.grasping import (
    LOWEST_TOOL,
    free_hand,
    grasp,
    lean,
    level,
    put,
    release,
)
from dreamformer_plugins.calvin.scripted.motion import (
    FORWARD,
    TRAVEL_Z,
    Command,
    clear_of,
    pointing,
    stroke,
)
from dreamformer_plugins.calvin.scripted.world import (
    SHELF_FRONT,
    TABLE_FRONT,
    UP,
    Block,
    Vector,
    World,
    length,
    vector,
)

PUSH_DISTANCE = 0.125
TURN = math.radians(72)
LAST_FREE_Y = -0.02  # further back, the palm meets the handles
FINGER_ROOM = 0.055  # between a block's centre and the door


def turned(before: Block, after: Block) -> float:
    """The block's turn about z; positive is to the left."""
    rotation = after.axes.T @ before.axes
    return math.atan2(rotation[1, 0], rotation[0, 0])


def rotate(world: World, start: World, colour: str, side: int) -> Command | None:
    block = world.blocks[colour]
    if -side * turned(start.blocks[colour], block) > TURN:
        return _let_go(world)
    if world.held is not block:
        return free_hand(world, block) or grasp(world, block, FORWARD + side * 0.5)
    euler = pointing(world.euler[1], world.euler[2] - side * 0.3)
    return Command(_grounded(world, block), euler, True)


def push(world: World, start: World, colour: str, side: int) -> Command | None:
    block = world.blocks[colour]
    if side * (block.position[0] - start.blocks[colour].position[0]) > PUSH_DISTANCE:
        return _let_go(world)
    way = vector(side, np.clip(4 * (spots.LANE - block.position[1]), -0.3, 0.3), 0)
    return _shove(world, block, way / length(way))


def nearest_to_drawer(world: World) -> Block | None:
    return min(
        (block for block in world.blocks.values() if block.place == "table"),
        key=lambda block: abs(block.position[0] - world.scene.drawer_x),
        default=None,
    )


def push_into_drawer(world: World, start: World) -> Command | None:
    if not (nearest := nearest_to_drawer(start)):
        return None
    block = world.blocks[nearest.colour]
    x, y, z = block.position
    if z < TABLE_Z - 0.03:
        return None
    if y < TABLE_FRONT - 0.05:
        return _let_go(world)
    inside = np.clip(x, world.scene.drawer_x - 0.12, world.scene.drawer_x + 0.12)
    way = vector(inside - x, min(TABLE_FRONT - y, -0.04), 0)
    return _shove(world, block, way / length(way))


def _let_go(world: World) -> Command | None:
    return release(world) if world.pinched else None


def _grounded(world: World, block: Block) -> Vector:
    """The rules want a turned or dragged block to touch something, so the hand bears down."""
    x, y, z = world.tool
    height = block.bottom - TABLE_Z
    return vector(x, y, max(z - 0.002 - (height if height < 0.02 else 0.0), LOWEST_TOOL))


def _shove(world: World, block: Block, direction: Vector) -> Command:
    """Push from behind, or grip and drag where there is no room behind."""
    contact = block.position - (block.extent(direction) + 0.01) * direction
    contact[2] = TABLE_Z + 0.022
    if world.held is block:
        return Command(_grounded(world, block) + 0.04 * direction, world.euler, True, 0.008)
    behind = contact - 0.015 * direction
    if spots.room(world, behind, block) < 0.018 or behind[1] > LAST_FREE_Y:
        return free_hand(world, block) or grasp(world, block)
    pushing = Command(contact, pointing(lean(contact)), True, 0.008)
    return free_hand(world) or stroke(world, pushing, direction, 0.018)


def lift(world: World, colour: str) -> Command | None:
    block = world.blocks[colour]
    if world.held is not block:
        return free_hand(world, block) or _uncover(world, block) or grasp(world, block)
    if world.tool[2] > TRAVEL_Z - 0.015:
        return None
    above = clear_of(world.tool)
    if block.bottom < TABLE_Z - 0.01:
        above[1] = min(above[1], TABLE_FRONT - 0.06)
    return Command(above, world.euler, True, 0.014)


def covered(world: World, block: Block) -> bool:
    """Whether the door or the table top is in the way of the fingers."""
    x, y, z = block.position
    if y > SHELF_FRONT and z > TABLE_Z:
        (_, left), (right, _) = world.openings
        return bool(left - FINGER_ROOM < x < right + FINGER_ROOM)
    return block.place == "drawer" and bool(y > TABLE_FRONT - 0.03)


def _uncover(world: World, block: Block) -> Command | None:
    if not covered(world, block):
        return None
    if block.place == "drawer":
        return move_drawer(world, outward=True)
    return move_door(world, 1 if block.position[0] < sum(world.scene.shelf_x) / 2 else -1)


def unstack(world: World, start: World) -> Command | None:
    tops = [top for block in start.blocks.values() if (top := start.on(block))]
    return lift(world, max(tops, key=lambda top: top.bottom).colour) if tops else None


def place(world: World, start: World, where: str) -> Command | None:
    """`where` is `slider`, `drawer` or `stack`. A block that was dropped is picked up again."""
    if start.held is None:
        return None
    block = world.blocks[start.held.colour]
    if world.held is not block:
        stacked = any(world.on(other) is block for other in world.others(block))
        if block.place == where or (where == "stack" and stacked):
            return free_hand(world)
        return free_hand(world) or grasp(world, block)
    if where == "slider":
        return put(world, block, spots.on_shelf(world, block), pointing(-0.6))
    if where == "drawer":
        return put(world, block, spots.in_drawer(world, block), pointing(-0.2))
    if not (candidates := bases(world, block)):
        return None
    base = min(candidates, key=lambda base: length(base.position[:2] - block.position[:2]))
    return put(world, block, base.position + base.extent(UP) * UP, level(world, block), 0.005)


def bases(world: World, block: Block) -> list[Block]:
    """The blocks on which this one could be stacked."""
    return [
        other
        for other in world.others(block)
        if other.place == "table" and world.on(other) in (None, block)
    ]
