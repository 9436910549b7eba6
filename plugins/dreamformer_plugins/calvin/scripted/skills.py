"""The skill for each task: the next command, or None when there is no more to do."""

from dreamformer_plugins.calvin.scripted import blocks, fixtures
from dreamformer_plugins.calvin.scripted.grasping import free_hand
from dreamformer_plugins.calvin.scripted.motion import Command
from dreamformer_plugins.calvin.scripted.world import World

SIDES = {"left": -1, "right": 1}


def next_command(task: str, world: World, start: World) -> Command | None:
    """`start` is the world when the instruction was given."""
    match task.split("_"):
        case ["rotate", colour, "block", side]:
            return blocks.rotate(world, start, colour, SIDES[side])
        case ["push", colour, "block", side]:
            return blocks.push(world, start, colour, SIDES[side])
        case ["lift", colour, "block", _]:
            return blocks.lift(world, colour)
        case ["place", "in", where] | [("stack" as where), "block"]:
            return blocks.place(world, start, where)
        case ["unstack", "block"]:
            return blocks.unstack(world, start)
        case ["push", "into", "drawer"]:
            return blocks.push_into_drawer(world, start)
        case ["move", "slider", side]:
            return free_hand(world) or fixtures.move_door(world, SIDES[side])
        case [verb, "drawer"]:
            return free_hand(world) or fixtures.move_drawer(world, verb == "open")
        case ["turn", state, "lightbulb"]:
            return free_hand(world) or fixtures.move_switch(world, state == "on")
        case ["turn", state, "led"]:
            return free_hand(world) or fixtures.press_button(world, state == "on")
    raise ValueError(f"There is no skill for {task!r}.")
