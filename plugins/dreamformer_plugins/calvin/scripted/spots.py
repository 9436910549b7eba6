"""Where there is room for the fingers, or for a block."""

import numpy as np

from dreamformer_plugins.calvin.scenes import BUTTON_RADIUS, BUTTON_Y, DRAWER_Z, TABLE_Z
from dreamformer_plugins.calvin.scripted.world import TABLE_FRONT, Block, Vector, World, vector

LANE = -0.11  # the y at which a block is clear of both the cabinet and the table's edge
DRAWER_FRONT = -0.16  # the inside of its front wall, when shut
DRAWER_HALF_WIDTH = 0.18


def room(world: World, points: Vector, block: Block) -> Vector:
    """From each of the points (N, 3) to whatever is nearest, `block` and the floors aside."""
    button = vector(world.scene.button_x, BUTTON_Y, TABLE_Z + 0.02)
    to_button = np.linalg.norm(points - button, axis=-1) - BUTTON_RADIUS
    distances = [to_button, *(other.distance(points) for other in world.others(block))]
    if block.place == "drawer":
        distances.append(DRAWER_HALF_WIDTH - np.abs(points[..., 0] - world.scene.drawer_x))
        distances.append(points[..., 1] - DRAWER_FRONT + world.drawer)
        distances.append(TABLE_FRONT - points[..., 1])
    nearest: Vector = np.min(distances, axis=0)
    return nearest


def on_table(world: World, block: Block) -> Vector:
    left, right = world.scene.table_spawn_x
    spots = _row(np.arange(left + 0.02, right - 0.02, 0.02), LANE, TABLE_Z)
    return _best(world, block, spots, block.position[0], 0.1)


def on_shelf(world: World, block: Block) -> Vector:
    left, right = max(world.openings, key=lambda span: span[1] - span[0])
    margin = min(0.06, (right - left) / 2)
    spots = _row(np.linspace(left + margin, right - margin, 9), 0.075, TABLE_Z)
    return _best(world, block, spots, (left + right) / 2, 0.06)


def in_drawer(world: World, block: Block) -> Vector:
    middle = world.scene.drawer_x
    y = (DRAWER_FRONT - world.drawer + TABLE_FRONT) / 2
    spots = _row(middle + np.linspace(-0.11, 0.11, 11), y, DRAWER_Z)
    return _best(world, block, spots, middle, 0.07)


def _row(xs: Vector, y: float, z: float) -> Vector:
    return np.array([(x, y, z) for x in xs.tolist()])


def _best(world: World, block: Block, spots: Vector, x: float, wanted: float) -> Vector:
    """The spot nearest to `x` of those that have the wanted room."""
    crowding = np.maximum(wanted - room(world, spots, block), 0)
    spot: Vector = spots[(20 * crowding + np.abs(spots[:, 0] - x)).argmin()]
    return spot
