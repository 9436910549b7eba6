"""The drawer, the sliding door, the switch and the button, all worked with shut fingers."""

from dreamformer_plugins.calvin.scenes import BUTTON_Y, DRAWER_TRAVEL, SWITCH_TRAVEL, UP_SLOPE
from dreamformer_plugins.calvin.scripted.motion import (
    Command,
    into_cabinet,
    pointing,
    reach,
    stroke,
    withdraw,
)
from dreamformer_plugins.calvin.scripted.world import BACK, RIGHT, UP, World, length, vector

END_STOP = 0.006  # this near the end of its travel, a part has arrived
PRESSED = 0.01  # the button's travel at which the LED toggles


def move_drawer(world: World, outward: bool) -> Command | None:
    if (DRAWER_TRAVEL - world.drawer if outward else world.drawer) < END_STOP:
        return None
    gap = vector(world.scene.drawer_x, -0.215 - world.drawer, 0.372)  # behind the handle's bar
    x, y, z = abs(world.tool - gap)
    if x < 0.06 and y < 0.035 and z < 0.016:
        return Command(gap + (-0.05 if outward else 0.055) * BACK, pointing(), True, 0.012)
    return reach(world, Command(gap, pointing(), True), 0.008)


def move_door(world: World, side: int) -> Command | None:
    """`side` is -1 for left and +1 for right."""
    if (world.slider if side > 0 else world.scene.door_travel - world.slider) < END_STOP:
        return None
    beside_handle = vector(world.door_x - side * 0.03, 0.002, 0.543)
    return stroke(world, Command(beside_handle, pointing(-0.7), True, 0.013), side * RIGHT, 0.025)


def move_switch(world: World, upward: bool) -> Command | None:
    if (SWITCH_TRAVEL - world.switch if upward else world.switch) < END_STOP:
        return None
    bar = vector(world.scene.switch_x, 0.02, 0.527) + world.switch * vector(*UP_SLOPE)
    direction = vector(*UP_SLOPE) * (1 if upward else -1)
    contact = Command(bar - 0.022 * direction, into_cabinet(bar[0]), True, 0.009)
    return stroke(world, contact, direction, 0.02)


def press_button(world: World, on: bool) -> Command | None:
    if world.led == on:
        return None
    # Some versions of CALVIN ignore the first press after a reset, so let go and press again.
    if world.button > PRESSED:
        return withdraw(world)
    # Aimed well past the click: an imitator of a fading press stops short of it.
    top = vector(world.scene.button_x, BUTTON_Y, 0.495)
    if length(world.tool[:2] - top[:2]) < 0.018 and world.tool[2] < 0.52 and world.gap < 0.03:
        return Command(top - 0.06 * UP, pointing(), True, 0.008)
    return reach(world, Command(top, pointing(), True))
