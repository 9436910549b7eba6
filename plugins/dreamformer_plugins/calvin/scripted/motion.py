"""Ways to move the hand. Each is a function of the present state, with no phases or timers.

So a disturbance is corrected like any other state, and an imitator can see what the script sees.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dreamformer.interfaces.policy import Action
from dreamformer_plugins.calvin.robot import FULL_STEP
from dreamformer_plugins.calvin.scripted.world import Vector, World, length, vector, wrap

GAIN = 0.5  # the share of the remaining way that one step takes
TRAVEL_SPEED = 0.016  # metres a step
TRAVEL_Z = 0.56  # a held block clears a stack at this height
TRAVEL_Y = -0.075  # and the hand clears the cabinet's handles in front of this
FORWARD = math.pi / 2  # the yaw at which the fingers open along x


@dataclass(frozen=True, eq=False)
class Command:
    position: Vector
    euler: Vector
    close: bool
    speed: float = TRAVEL_SPEED


def pointing(pitch: float = 0.0, yaw: float = FORWARD) -> Vector:
    """Straight down, or with a negative pitch tipped toward the cabinet."""
    return vector(math.pi, pitch, yaw)


def steer(command: Command, target: Vector) -> Action:
    """The action that moves the simulator's stored target pose (6,) toward a command."""
    shift = GAIN * (command.position - target[:3])
    shift *= command.speed / max(length(shift), command.speed)
    change = np.concatenate([shift, GAIN * wrap(command.euler - target[3:])]) / FULL_STEP
    return np.append(change.clip(-1, 1), -1 if command.close else 1).astype(np.float32)


def advance(target: Vector, action: Action) -> Vector:
    """Actions add to a stored target, which is not observed, so the script keeps a copy of it."""
    return target + action[:6] * FULL_STEP


def ramp(value: float, zero: float, one: float) -> float:
    return min(max((value - zero) / (one - zero), 0.0), 1.0)


def into_cabinet(x: float, yaw: float = FORWARD) -> Vector:
    """Tipped far enough that the palm clears the door, but less near the arm's own base."""
    return pointing(-0.6 - 0.25 * ramp(x, -0.26, -0.12), yaw)


def clear_of(point: Vector) -> Vector:
    """The place from which the hand comes to a point, and to which it leaves."""
    return vector(point[0], min(point[1], TRAVEL_Y), max(point[2] + 0.01, TRAVEL_Z))


def stay(world: World, close: bool) -> Command:
    return Command(world.tool, world.euler, close)


def withdraw(world: World) -> Command:
    position = clear_of(world.tool)
    position[2] = max(TRAVEL_Z, world.tool[2] - 0.01)
    return Command(position, world.euler, world.closing)


def reach(world: World, goal: Command, slack: float = 0.006) -> Command:
    """Get clear, cross over, and go down a funnel that narrows to `slack` at the goal."""
    way = clear_of(goal.position) - goal.position
    offset = world.tool - goal.position
    aside = length(offset - way * max(float(offset @ way / (way @ way)), 0.0))
    turn = float(np.abs(wrap(goal.euler - world.euler)).max())
    error = aside + 0.05 * max(turn - 0.08, 0.0)
    if not world.held:
        error += 0.5 * max(world.gap - 0.03 if goal.close else 0.06 - world.gap, 0.0)
    error -= slack
    aim = goal.position + way * (0.6 * ramp(error, 0.0, 0.012) + 0.4 * ramp(error, 0.012, 0.07))

    in_the_open = min(ramp(world.tool[2], 0.495, 0.535), ramp(world.tool[1], -0.02, -0.055))
    free = max(in_the_open, ramp(aside, slack + 0.03, slack + 0.012))
    shift = aim - world.tool
    if free < 1:
        shift *= min(1.0, 0.07 / max(length(shift), 1e-9))
        shift = free * shift + (1 - free) * (withdraw(world).position - world.tool)
    euler = world.euler + free * wrap(goal.euler - world.euler)
    around_a_block = any(block.distance(world.tool) < 0.02 for block in world.blocks.values())
    close = goal.close and (world.closing or not around_a_block)
    if free < 0.5:  # opening beside a block would knock it away
        close = world.closing
    return Command(world.tool + shift, euler, close, goal.speed)


def stroke(
    world: World, contact: Command, direction: Vector, run_up: float, slack: float = 0.012
) -> Command:
    """Push with shut fingers. `contact` is where they meet the thing, and moves along with it."""
    offset = world.tool - contact.position
    along = float(offset @ direction)
    aside = length(offset - along * direction)
    if -run_up - 0.02 < along < 0.025 and aside < slack + 0.012 * ramp(along, -run_up, 0.0):
        return replace(contact, position=contact.position + 0.04 * direction)
    return reach(world, Command(contact.position - run_up * direction, contact.euler, True), 0.008)
