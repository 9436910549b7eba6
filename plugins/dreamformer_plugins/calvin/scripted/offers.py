"""Which tasks can be done now, and which of them play takes next."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from dreamformer_plugins.calvin.scenes import DRAWER_TRAVEL, DRAWER_Z, SWITCH_TRAVEL
from dreamformer_plugins.calvin.scripted import spots
from dreamformer_plugins.calvin.scripted.blocks import bases, covered, nearest_to_drawer
from dreamformer_plugins.calvin.scripted.grasping import grips
from dreamformer_plugins.calvin.scripted.skills import SIDES
from dreamformer_plugins.calvin.scripted.world import BACK, RIGHT, TABLE_FRONT, Block, World, vector

FURTHEST_X = 0.33  # beyond it, the arm can just lift a block, but not turn or push it
FURTHEST_FROM_DRAWER = 0.32  # along the table, for a block that is pushed into it
OPEN = 0.125  # the drawer's travel at which a block fits in

# A task that is seldom possible is taken more readily, and so is one whose sentence names no
# colour: it has to be shown with every block. Keys are tasks without their colour and direction.
APPETITES = {
    "rotate_block": 1.5,
    "push_block": 2.5,
    "move_slider": 1.1,
    "open_drawer": 1.2,
    "close_drawer": 0.9,
    "lift_block_table": 1.3,
    "lift_block_slider": 16.0,
    "lift_block_drawer": 6.0,
    "place_in_slider": 11.0,
    "place_in_drawer": 6.0,
    "stack_block": 22.0,
    "unstack_block": 5.0,
    "turn_lightbulb": 1.0,
    "turn_led": 1.0,
    "push_into_drawer": 15.0,
}
_VARIANTS = {"red", "blue", "pink", "left", "right", "on", "off"}


def family(task: str) -> str:
    return "_".join(word for word in task.split("_") if word not in _VARIANTS)


def choose(world: World, tried: list[str], rng: np.random.Generator) -> str:
    """A possible task, rather one not yet tried, and never of the same family as the last."""
    counts = Counter(tried)
    last = [family(task) for task in tried[-1:]]
    tasks = [task for task in possible(world) if family(task) not in last]
    weights = np.array([APPETITES[family(task)] / (1 + counts[task]) for task in tasks])
    return tasks[rng.choice(len(tasks), p=weights / weights.sum())]


def possible(world: World) -> Iterator[str]:
    """A door that is stuck midway is offered too: moving it earns no label, but frees it."""
    yield "move_slider_left" if world.slider < world.scene.door_travel / 2 else "move_slider_right"
    yield "open_drawer" if world.drawer < DRAWER_TRAVEL / 2 else "close_drawer"
    yield "turn_off_lightbulb" if world.switch > SWITCH_TRAVEL / 2 else "turn_on_lightbulb"
    yield "turn_off_led" if world.led else "turn_on_led"
    carried = world.carried
    for block in world.blocks.values():
        if block is not carried:
            yield from _with_block(world, block)
    if carried:
        if spots.room(world, spots.on_shelf(world, carried), carried) > 0.055:
            yield "place_in_slider"
        if world.drawer > OPEN:
            yield "place_in_drawer"
        if bases(world, carried):
            yield "stack_block"
        return
    if world.drawer > OPEN and (nearest := nearest_to_drawer(world)) and _can_fall(world, nearest):
        yield "push_into_drawer"


def _can_fall(world: World, block: Block) -> bool:
    # The rule wants a block that nothing touches when the instruction is given.
    if block.distance(world.tool) < 0.03 or world.on(block):
        return False
    aside = block.position[0] - world.scene.drawer_x
    x = world.scene.drawer_x + np.clip(aside, -spots.DRAWER_HALF_WIDTH, spots.DRAWER_HALF_WIDTH)
    landing = vector(x, TABLE_FRONT - 0.05, DRAWER_Z)
    return bool(abs(aside) < FURTHEST_FROM_DRAWER and spots.room(world, landing, block) > 0.05)


def _with_block(world: World, block: Block) -> Iterator[str]:
    if top := world.on(block):
        if top is not world.carried:
            yield "unstack_block"
        return
    if not block.place or covered(world, block):
        return
    if all(crowding > 0.6 for _, _, crowding in grips(world, block)):
        return
    name = f"{block.colour}_block"
    if block.place != "slider" or block.extent(RIGHT) < 0.038:
        yield f"lift_{name}_{block.place}"
    if block.place != "table" or block.position[0] > FURTHEST_X:
        return
    for side, sign in SIDES.items():
        yield f"rotate_{name}_{side}"
        path = block.position + np.outer([0.05, 0.1], sign * RIGHT)
        in_reach = -0.36 < path[-1, 0] < 0.35
        if in_reach and spots.room(world, path, block).min() > 0.8 * block.extent(BACK):
            yield f"push_{name}_{side}"
