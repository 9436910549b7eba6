import gzip
import json
import math
import subprocess
import sys

import pytest

from dreamformer_plugins.calvin import tasks_done
from dreamformer_plugins.calvin.tasks import TASKS, task_done
from support import SHARED, needs_reference

RED, BLUE = 2, 3
ROBOT, TABLE, DRAWER, SHELF, ON_BLUE = (0, 9), (5, -1), (5, 3), (5, 6), (BLUE, -1)


def info(touches=(TABLE,), *, x=0.0, z=0.0, yaw=0, roll=0, spin=0.0, slider=0.0, drawer=0.0, led=0):
    """A desk where only the red block moves, and touches these (body, link) pairs."""
    half_yaw, half_roll = math.radians(yaw) / 2, math.radians(roll) / 2
    cy, sy, cr, sr = (f(angle) for angle in (half_yaw, half_roll) for f in (math.cos, math.sin))

    def block(uid, pairs, position=(0, 0, 0), orientation=(0, 0, 0, 1), turning=0.0):
        return {
            "uid": uid,
            "current_pos": position,
            "current_orn": orientation,
            "current_lin_vel": (0, 0, 0),
            "current_ang_vel": (0, 0, turning),
            "contacts": [(0, uid, body, -1, link) for body, link in pairs],
        }

    links = {"base_link": -1, "drawer_link": 3, "plank_link": 6}
    return {
        "robot_info": {"uid": 0, "contacts": [(0, 0, RED, 9, -1)] if ROBOT in touches else []},
        "scene_info": {
            "fixed_objects": {"table": {"uid": 5, "links": links}},
            "movable_objects": {
                "block_red": block(
                    RED, touches, (x, 0, z), (cy * sr, sy * sr, sy * cr, cy * cr), spin
                ),
                "block_blue": block(BLUE, [TABLE] + [(RED, -1)] * (ON_BLUE in touches)),
                "block_pink": block(4, [SHELF]),
            },
            "doors": {
                "base__slide": {"current_state": slider},
                "base__drawer": {"current_state": drawer},
            },
            "lights": {"lightbulb": {"logical_state": 0}, "led": {"logical_state": led}},
        },
    }


@pytest.mark.parametrize(
    ("start", "end", "done"),
    [
        (info(), info(), ""),
        (info(), info(yaw=61), "rotate_red_block_left"),
        (info(yaw=-150), info(yaw=149), "rotate_red_block_right"),
        (info(), info(yaw=59), ""),
        (info(), info(yaw=90, roll=31), ""),
        (info(), info([ROBOT], yaw=90), ""),
        (info(), info(yaw=90, x=0.11), "push_red_block_right"),
        (info(), info([TABLE, ROBOT], x=-0.11), "push_red_block_left"),
        (info(), info(x=0.1), ""),
        (info(), info([SHELF], x=0.2), ""),
        (info([ROBOT]), info(x=0.2), ""),
        (info(), info(slider=0.16, drawer=0.13), "move_slider_left open_drawer"),
        (info(slider=0.16, drawer=0.13), info(), "move_slider_right close_drawer"),
        (info(), info(slider=0.15, drawer=0.12), ""),
        (info(), info([ROBOT], z=0.06), "lift_red_block_table"),
        (info(), info([ROBOT], z=0.04), ""),
        (info([SHELF]), info([ROBOT], z=0.04), "lift_red_block_slider"),
        (info([DRAWER]), info([ROBOT], z=0.06), "lift_red_block_drawer"),
        (info([DRAWER]), info([ROBOT, TABLE], z=0.06), ""),
        (info([ROBOT]), info([SHELF]), "place_in_slider"),
        (info([ROBOT]), info([DRAWER]), "place_in_drawer"),
        (info([ROBOT]), info([DRAWER, ROBOT]), ""),
        (info([ROBOT]), info([ON_BLUE]), "stack_block"),
        (info([ROBOT]), info([ON_BLUE], spin=-1.0), ""),
        (info([ROBOT]), info([ON_BLUE, ROBOT]), ""),
        (info([ON_BLUE]), info([ROBOT], spin=2.0), "unstack_block"),
        (info([ON_BLUE], spin=2.0), info([ROBOT]), ""),
        (info(), info(led=1), "turn_on_led"),
        (info(led=1), info(), "turn_off_led"),
        (info(), info([DRAWER, ROBOT]), "push_into_drawer"),
        (info([TABLE, ROBOT]), info([DRAWER]), ""),
    ],
)
def test_rules_on_either_side_of_their_limits(start, end, done):
    assert tasks_done(start, end) == set(done.split())


@needs_reference
def test_every_verdict_equals_the_real_oracles():
    with gzip.open(SHARED / "recorded" / "oracle_cases.jsonl.gz") as file:
        cases = [json.loads(line) for line in file]
    assert len(cases) == 660
    assert {task for case in cases for task in case["tasks"]} == set(TASKS)
    for case in cases:
        start, end = case["start_info"], case["end_info"]
        assert sorted(tasks_done(start, end)) == case["tasks"]
        assert [task for task in sorted(TASKS) if task_done(task, start, end)] == case["tasks"]


def test_the_package_imports_neither_torch_nor_pybullet():
    code = "import sys, dreamformer_plugins.calvin; print({'torch', 'pybullet'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
