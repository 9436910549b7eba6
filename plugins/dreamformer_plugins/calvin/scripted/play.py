"""Unsegmented play: one possible task after another, with noise, mistakes and recoveries.

A deliberate mistake is left unlabelled and the next label starts where it ended. The world model
sees both, while an imitator is shown only the recovery.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dreamformer.interfaces.benchmark import Play, Simulator
from dreamformer_plugins.calvin.scenes import HOME_POSE, SCENES, random_state
from dreamformer_plugins.calvin.scripted.grasping import free_hand, leave
from dreamformer_plugins.calvin.scripted.labels import SHORTEST, Success, label
from dreamformer_plugins.calvin.scripted.motion import (
    FORWARD,
    Command,
    pointing,
    reach,
    stay,
)
from dreamformer_plugins.calvin.scripted.offers import choose, possible
from dreamformer_plugins.calvin.scripted.skills import next_command
from dreamformer_plugins.calvin.scripted.tape import Tape, TapeFull
from dreamformer_plugins.calvin.scripted.world import length, vector
from dreamformer_plugins.calvin.tasks import task_done
from dreamformer_schemas.data import Size

TAKES = 3  # an episode so short that it got no label is played again from another start
TREMOR, JOLT = (0.01, 0.04), (0.3, 0.8)  # drawn anew for each task
PATIENCE = 120  # frames, after which a task is given up
SETTLING = 6  # frames to wait for success after the skill has ended
STUCK = 10  # frames without motion, after which a task is given up
FOLLOW_THROUGH = 12  # frames at most

# Chances, for each task.
FINISH = 0.35  # else the next task begins at the instant of success, as in evaluation
GO_HOME = 0.12
WANDER = 0.03
MISJUDGE = 0.06
DROP = 0.06  # if a block is held


def record_play(
    simulator: Simulator, scene: str, frames: int, cameras: Mapping[str, Size], seed: int
) -> Play:
    """Exactly `frames` frames from a random start. Action t is the command sent after frame t."""
    rng, wording = np.random.default_rng(seed).spawn(2)
    for _ in range(TAKES):
        simulator.reset(random_state(scene, rng))
        tape = Tape(simulator, SCENES[scene], frames, cameras, rng)
        successes: list[Success] = []
        with suppress(TapeFull):
            _play(tape, successes)
        labels = [found for each in successes if (found := label(each, tape.snapshots, wording))]
        if labels or frames < SHORTEST:
            break
    return Play(tape.frames(), labels)


def _play(tape: Tape, successes: list[Success]) -> None:
    rng = tape.rng
    tried: list[str] = []
    tape.send(stay(tape.world, close=False))  # blocks touch nothing until the first step
    while True:
        tape.tremor, tape.jolt = rng.uniform(*TREMOR), rng.uniform(*JOLT)
        task = choose(tape.world, tried, rng)
        if tried and rng.random() < MISJUDGE:
            _misjudge(tape, task)
            if task not in possible(tape.world):
                continue
        tried.append(task)
        if not _attempt(tape, task, successes) or rng.random() < WANDER:
            position = rng.uniform((-0.25, -0.35, 0.54), (0.3, -0.1, 0.66))
            _visit(tape, Command(position, pointing(0, FORWARD + rng.normal(0, 0.4)), False))
        elif tape.world.carried and rng.random() < DROP:
            for _ in range(8):
                tape.send(stay(tape.world, close=False))
        elif rng.random() < GO_HOME:
            _visit(tape, Command(vector(*HOME_POSE[:3]), vector(*HOME_POSE[3:]), False))


def _attempt(tape: Tape, task: str, successes: list[Success]) -> bool:
    first, start, idle = tape.now, tape.world, 0
    while not task_done(task, tape.snapshots[first], tape.snapshots[-1]):
        command = next_command(task, tape.world, start)
        idle, spent = 0 if command else idle + 1, tape.now - first
        if idle > SETTLING or spent > PATIENCE or min(tape.still, spent) > STUCK:
            return False
        tape.send(command or leave(tape.world))
    success = Success(first, tape.now, tape.now)
    successes.append(success)
    finish = tape.rng.random() < FINISH
    while True:
        command = next_command(task, tape.world, start)
        finishing = finish and command and tape.now - success.done < FOLLOW_THROUGH
        if not finishing and tape.now - first >= SHORTEST:
            return True
        tape.send(command or leave(tape.world))
        success.end = tape.now


def _misjudge(tape: Tape, task: str) -> None:
    """Begin a task with a wrong idea of where the hand is, until it has missed its mark."""
    angle = tape.rng.uniform(0, 2 * np.pi)
    error = vector(0.035 * np.cos(angle), 0.035 * np.sin(angle), -tape.rng.uniform(0, 0.04))
    first, start = tape.now, tape.world
    while tape.now - first < 40 and min(tape.still, tape.now - first) < 3:
        command = next_command(task, replace(tape.world, tool=tape.world.tool + error), start)
        if command is None:
            return
        tape.send(replace(command, position=command.position - error))


def _visit(tape: Tape, goal: Command) -> None:
    for _ in range(40):
        world = tape.world
        moving = reach(world, replace(goal, close=world.carried is not None))
        tape.send(free_hand(world, world.carried) or moving)
        if length(tape.world.tool - goal.position) < 0.02:
            return
