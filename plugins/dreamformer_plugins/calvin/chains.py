"""CALVIN's 1000 evaluation chains, each with its start state in scene D."""

import math
from functools import cache

import numpy as np

from dreamformer.interfaces.benchmark import Chain
from dreamformer.interfaces.policy import Observation
from dreamformer_plugins.calvin.chain_sampling import TABLE, Condition, start_conditions
from dreamformer_plugins.calvin.scenes import HOME
from dreamformer_plugins.calvin.tasks import TASKS

TABLE_SPOTS = ((0.0500000896, -0.120000177, 0.459990009), (0.229995412, -0.11999514, 0.45999001))
SHELF_SPOTS = {
    "slider_left": (-0.240851662, 0.0924044687, 0.460990009),
    "slider_right": (0.070341633, 0.0924044687, 0.460990009),
}


@cache
def official_chains() -> tuple[Chain, ...]:
    """In the official order. A shorter evaluation takes the first of them."""
    starts = [start_state(condition) for condition in start_conditions()]
    return tuple(
        Chain(index, tuple(TASKS[task] for task in tasks), starts[start])
        for index, (start, *tasks) in enumerate(np.loadtxt(TABLE, dtype=int))
    )


def start_state(condition: Condition) -> Observation:
    """In float64, as the official evaluator resets: rounding it would change the physics."""
    # CALVIN hashes its condition as Python prints it; the last value says that nothing is held.
    rng = np.random.RandomState(fnv_hash(f"dict_values({[*condition, 0]})"))
    first, second = (TABLE_SPOTS[spot] for spot in rng.permutation(2))
    on_table = (first, second if condition.red == "table" else first, second)
    scene = [
        0.28 * (condition.slider == "left"),
        0.22 * (condition.drawer == "open"),
        0.0,
        0.088 * condition.lightbulb,
        condition.lightbulb,
        condition.led,
    ]
    for place, spot in zip((condition.red, condition.blue, condition.pink), on_table, strict=True):
        yaw = rng.uniform(math.pi / 2 - math.pi / 8, math.pi / 2 + math.pi / 8)
        scene += [*SHELF_SPOTS.get(place, spot), 0.0, 0.0, yaw]
    state = {"robot_obs": np.array(HOME), "scene_obs": np.array(scene)}
    for vector in state.values():
        vector.flags.writeable = False  # several chains share it
    return state


def fnv_hash(text: str) -> int:
    """32-bit FNV-1 as pyhash computes it: over UTF-16, and from 0, not the offset basis."""
    value = 0
    for byte in text.encode("utf-16-le"):
        value = (value * 16777619) % 2**32 ^ byte
    return value
