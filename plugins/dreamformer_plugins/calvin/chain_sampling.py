"""How CALVIN draws its 1000 chains: five random tasks, again and again, until they can be done.

That takes seven million draws, so the outcome is kept in `chains.txt`. To write it again, run
`python -m dreamformer_plugins.calvin.chain_sampling`.
"""

from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dreamformer_plugins.calvin.tasks import COLOURS, TASKS

TABLE = Path(__file__).with_name("chains.txt")
CHAINS = 1000
LENGTH = 5
# The five tasks of a chain come from five different categories. In the order of `TASKS`:
CATEGORIES = np.array([1] * 12 + [2, 2, 3, 3] + [4, 5, 6] * 3 + [7, 7, 10, 11] + [8] * 4 + [9])
SHELF = ("slider_right", "slider_left")


class Condition(NamedTuple):
    """The desk in words. A block is on the `table` or a side of the shelf at the start of a chain,
    and later also `held`, in the `drawer` or in a `stack`."""

    led: int
    lightbulb: int
    slider: str
    drawer: str
    red: str
    blue: str
    pink: str

    def blocks(self, *places: str) -> list[str]:
        """The colours of the blocks that are in any of these places."""
        return [colour for colour in COLOURS if getattr(self, colour) in places]

    def moving(self, colours: list[str], place: str) -> "Condition":
        red, blue, pink = (place if c in colours else getattr(self, c) for c in COLOURS)
        return self._replace(red=red, blue=blue, pink=pink)


def start_conditions() -> list[Condition]:
    """All 192 in which some block is on the shelf, and no two share a side of it."""
    places = [("table", *SHELF)] * len(COLOURS)
    every = product((0, 1), (0, 1), ("right", "left"), ("closed", "open"), *places)
    return [
        condition
        for condition in map(Condition._make, every)
        if len(condition.blocks("table")) < 3 and all(len(condition.blocks(s)) < 2 for s in SHELF)
    ]


def possible_tasks(now: Condition) -> Iterator[tuple[str, Condition]]:
    """Each task that CALVIN holds possible, with the condition that it leads to."""
    on_table, is_open = now.blocks("table"), now.drawer == "open"
    if held := now.blocks("held"):
        # Behind the door, where no robot could put it; but the official chains assume so.
        yield "place_in_slider", now.moving(held, f"slider_{now.slider}")
        if is_open:
            yield "place_in_drawer", now.moving(held, "drawer")
        if len(on_table) == 1:
            yield "stack_block", now.moving(held + on_table, "stack")
        return

    other_side = "left" if now.slider == "right" else "right"
    yield f"move_slider_{other_side}", now._replace(slider=other_side)
    if is_open:
        yield "close_drawer", now._replace(drawer="closed")
    else:
        yield "open_drawer", now._replace(drawer="open")
    yield f"turn_{'off' if now.led else 'on'}_led", now._replace(led=1 - now.led)
    bulb = now.lightbulb
    yield f"turn_{'off' if bulb else 'on'}_lightbulb", now._replace(lightbulb=1 - bulb)
    for colour, verb, side in product(on_table, ("rotate", "push"), ("left", "right")):
        yield f"{verb}_{colour}_block_{side}", now
    reachable = {"table": on_table, "slider": now.blocks(f"slider_{other_side}")}
    reachable["drawer"] = now.blocks("drawer") if is_open else []
    for place, colours in reachable.items():
        for colour in colours:
            yield f"lift_{colour}_block_{place}", now.moving([colour], "held")
    if stack := now.blocks("stack"):
        yield "unstack_block", now.moving(stack, "table")
    if is_open and len(on_table) == 1 and len(now.blocks(*SHELF)) == 2:
        yield "push_into_drawer", now.moving(on_table, "drawer")


def sample_chains() -> NDArray[np.int64]:
    """(1000, 6): each chain's number in `start_conditions()`, then its numbers in `TASKS`."""
    starts = start_conditions()
    transitions = _transitions(starts)
    share, rest = divmod(CHAINS, len(starts))
    rows = [
        [start, *tasks]
        for start in range(len(starts))
        for tasks in islice(_accepted_draws(start, transitions), share + (start < rest))
    ]
    return np.array(rows)[np.random.RandomState(0).permutation(CHAINS)]


def _transitions(starts: list[Condition]) -> NDArray[np.int64]:
    """(condition, task) -> condition, with `starts` numbered first. -1 is a dead end."""
    conditions = list(starts)
    numbers = {condition: number for number, condition in enumerate(conditions)}
    rows = []
    for condition in conditions:  # grows until every reachable condition has its row
        row = [-1] * len(TASKS)
        for task, result in possible_tasks(condition):
            if result not in numbers:
                numbers[result] = len(conditions)
                conditions.append(result)
            row[TASKS.index(task)] = numbers[result]
        rows.append(row)
    return np.array([*rows, [-1] * len(TASKS)])


def _accepted_draws(start: int, transitions: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    # `permuted` shuffles each row as `RandomState(start).permutation` would, but in one call.
    bits = np.random.MT19937()
    np.random.RandomState(bits).seed(start)
    generator = np.random.Generator(bits)
    unshuffled = np.tile(np.arange(len(TASKS)), (2048, 1))
    while True:
        draws = generator.permuted(unshuffled, axis=1)[:, :LENGTH]
        conditions = np.full(len(draws), start)
        for tasks in draws.T:
            conditions = transitions[conditions, tasks]
        for draw in draws[conditions >= 0]:
            if len(set(CATEGORIES[draw])) == LENGTH:
                yield draw


if __name__ == "__main__":
    header = "Written by chain_sampling.py: a start condition's number, then five tasks' numbers."
    np.savetxt(TABLE, sample_chains(), fmt="%d", header=header)
