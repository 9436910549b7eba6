"""CALVIN's 34 success rules (Mees et al., 2022), over `calvin_env`'s info dicts.

A rule compares a start with an end and sees nothing between. Every comparison is strict, and
several rules can hold at once. Lengths are in metres.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

Info = Mapping[str, Any]
Rule = Callable[[Info, Info], bool]

COLOURS = ("red", "blue", "pink")
BLOCKS = tuple(f"block_{colour}" for colour in COLOURS)
LINKS = {"table": "base_link", "slider": "plank_link", "drawer": "drawer_link"}
LIFT_HEIGHTS = {"table": 0.05, "slider": 0.03, "drawer": 0.05}


def tasks_done(start_info: Info, end_info: Info) -> set[str]:
    """The tasks that were done between two of `calvin_env`'s infos."""
    return {task for task, rule in RULES.items() if rule(start_info, end_info)}


def task_done(task: str, start_info: Info, end_info: Info) -> bool:
    return RULES[task](start_info, end_info)


def _rotated(name: str, direction: int, start: Info, end: Info) -> bool:
    before, after = _block(start, name), _block(end, name)
    x, y, z = _turn(before["current_orn"], after["current_orn"])
    return (
        60 < direction * z < 180
        and abs(x) < 30
        and abs(y) < 30
        and math.dist(before["current_pos"], after["current_pos"]) <= 0.1
        and bool(_supports(end, name))
    )


def _pushed(name: str, direction: int, start: Info, end: Info) -> bool:
    if direction * _moved(name, 0, start, end) <= 0.1:
        return False
    supports = _supports(start, name)
    return bool(supports) and supports <= _supports(end, name)


def _slid(door: str, direction: int, distance: float, start: Info, end: Info) -> bool:
    before, after = (info["scene_info"]["doors"][door]["current_state"] for info in (start, end))
    return bool(direction * (after - before) > distance)


def _lifted(name: str, place: str, start: Info, end: Info) -> bool:
    return (
        _moved(name, 2, start, end) > LIFT_HEIGHTS[place]
        and _surface(start, place) in _touches(start, name)
        and _bodies(_block(end, name)) == {_robot(end)}
    )


def _placed(place: str, start: Info, end: Info) -> bool:
    held = _bodies(start["robot_info"])
    return any(
        held == {_block(start, name)["uid"]}
        and _bodies(_block(start, name)) == {_robot(start)}
        and not held & _bodies(end["robot_info"])
        and _surface(end, place) in _touches(end, name)
        for name in BLOCKS
    )


def _stacked(start: Info, end: Info) -> bool:
    blocks = {_block(start, name)["uid"] for name in BLOCKS}
    for name in BLOCKS:
        top = _block(end, name)
        touched = _bodies(top)
        if (
            touched
            and touched <= blocks
            and not blocks & _bodies(_block(start, name))
            and all(abs(speed) < 1 for speed in (*top["current_lin_vel"], *top["current_ang_vel"]))
        ):
            return True
    return False


def _unstacked(start: Info, end: Info) -> bool:
    return _stacked(end, start)


def _switched(light: str, on: int, start: Info, end: Info) -> bool:
    before, after = (info["scene_info"]["lights"][light]["logical_state"] for info in (start, end))
    return bool(before == 1 - on and after == on)


def _pushed_into_drawer(start: Info, end: Info) -> bool:
    return any(
        _touches(start, name) == {_surface(start, "table")}
        and _surface(end, "drawer") in _touches(end, name)
        for name in BLOCKS
    )


def _block(info: Info, name: str) -> Info:
    block: Info = info["scene_info"]["movable_objects"][name]
    return block


def _robot(info: Info) -> int:
    return int(info["robot_info"]["uid"])


def _surface(info: Info, place: str) -> tuple[int, int]:
    desk = info["scene_info"]["fixed_objects"]["table"]
    return desk["uid"], desk["links"][LINKS[place]]


def _bodies(thing: Info) -> set[int]:
    return {contact[2] for contact in thing["contacts"]}


def _touches(info: Info, name: str) -> set[tuple[int, int]]:
    """Each (body, link) in contact with a block."""
    return {(contact[2], contact[4]) for contact in _block(info, name)["contacts"]}


def _supports(info: Info, name: str) -> set[tuple[int, int]]:
    return {(body, link) for body, link in _touches(info, name) if body != _robot(info)}


def _moved(name: str, axis: int, start: Info, end: Info) -> float:
    return float(_block(end, name)["current_pos"][axis] - _block(start, name)["current_pos"][axis])


def _turn(start: Sequence[float], end: Sequence[float]) -> tuple[float, float, float]:
    """`end` times the inverse of `start` (xyzw), as degrees about the fixed axes x, y and z."""
    (x0, y0, z0, w0), (x1, y1, z1, w1) = start, end
    x = x1 * w0 - w1 * x0 - y1 * z0 + z1 * y0
    y = y1 * w0 - w1 * y0 - z1 * x0 + x1 * z0
    z = z1 * w0 - w1 * z0 - x1 * y0 + y1 * x0
    w = w1 * w0 + x1 * x0 + y1 * y0 + z1 * z0
    sine, cosine = 2 * (w * x + y * z), w * w - x * x - y * y + z * z
    return (
        math.degrees(math.atan2(sine, cosine)),
        math.degrees(math.atan2(2 * (w * y - x * z), math.hypot(sine, cosine))),
        math.degrees(math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)),
    )


def _rules() -> Iterator[tuple[str, Rule]]:
    """In CALVIN's own order, on which the sampling of its chains depends."""
    blocks = list(zip(COLOURS, BLOCKS, strict=True))
    for colour, name in blocks:
        yield f"rotate_{colour}_block_right", partial(_rotated, name, -1)
        yield f"rotate_{colour}_block_left", partial(_rotated, name, 1)
    for colour, name in blocks:
        yield f"push_{colour}_block_right", partial(_pushed, name, 1)
        yield f"push_{colour}_block_left", partial(_pushed, name, -1)
    yield "move_slider_left", partial(_slid, "base__slide", 1, 0.15)
    yield "move_slider_right", partial(_slid, "base__slide", -1, 0.15)
    yield "open_drawer", partial(_slid, "base__drawer", 1, 0.12)
    yield "close_drawer", partial(_slid, "base__drawer", -1, 0.12)
    for colour, name in blocks:
        for place in LINKS:
            yield f"lift_{colour}_block_{place}", partial(_lifted, name, place)
    yield "place_in_slider", partial(_placed, "slider")
    yield "place_in_drawer", partial(_placed, "drawer")
    yield "stack_block", _stacked
    yield "unstack_block", _unstacked
    for light in ("lightbulb", "led"):
        yield f"turn_on_{light}", partial(_switched, light, 1)
        yield f"turn_off_{light}", partial(_switched, light, 0)
    yield "push_into_drawer", _pushed_into_drawer


RULES = dict(_rules())
TASKS = tuple(RULES)
