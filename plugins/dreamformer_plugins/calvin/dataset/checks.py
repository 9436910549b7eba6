"""CALVIN's actions against its poses, and its labels against its scene."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.data.layout import episode_of, runs
from dreamformer.interfaces.data_source import DataSource
from dreamformer_plugins.calvin.dataset.errata import OLD_LABELS
from dreamformer_plugins.calvin.robot import FULL_STEP, GRIPPER
from dreamformer_plugins.calvin.scenes import SCENES
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, Label
from dreamformer_schemas.store import WRONG_ACTIONS, Finding

ROBOT, SCENE = "robot_obs", "scene_obs"
TOLERANCE = 0.01
SHIFTS = (1, -1, 2, -2, 3, -3)
SAMPLED_EPISODES, SAMPLED_FRAMES, SAMPLED_LABELS = 200, 32, 32
STILL = (0.005, 0.1)  # metres and radians
FITTINGS = {"move_slider": ("slider", 0), "drawer": ("drawer", 1)}
FITTINGS |= {"lightbulb": ("light bulb", 4), "led": ("LED", 5)}

Values = NDArray[Any]


def sampled_findings(data: DataSource) -> list[Finding]:
    """From the middle of each episode, and from some of the labels."""
    index, found = data.index, []
    if index.origin.actions != "achieved":
        return []
    episodes = list(enumerate(index.episodes)) if ROBOT in index.spec.vectors else []
    for number, episode in _spread(episodes, SAMPLED_EPISODES):
        length = episode.stop - episode.start
        count = length if data.quick_vectors else min(length, SAMPLED_FRAMES)
        start = episode.start + (length - count) // 2
        with suppress(UserError):  # damage is for others to report
            frames = data.read(start, start + count, [ROBOT, ACTION])
            found += action_findings(data, start, frames[ROBOT], frames[ACTION], number)
    for label in _spread(list(index.labels) if SCENE in index.spec.vectors else [], SAMPLED_LABELS):
        with suppress(UserError):
            found += label_findings(data, label, data.read(label.start, label.stop, [SCENE])[SCENE])
    return found


def _spread(items: list[Any], count: int) -> list[Any]:
    return items[:: max(1, -(-len(items) // count))]


def action_findings(
    data: DataSource, start: int, robot: Values, actions: Values, episode: int
) -> list[Finding]:
    """(T, 15) and (T, 7) from frame `start`, with NaN for frames that were not read."""
    motion = np.diff(robot[:, :6].astype(np.float64), axis=0)
    motion[:, 3:] = _wrapped(motion[:, 3:])
    achieved = np.column_stack([np.clip(motion / FULL_STEP, -1, 1), robot[1:, -1]])
    actions = actions[:-1]
    wrong = np.flatnonzero((np.abs(achieved - actions) > TOLERANCE).any(1))
    if not len(wrong):
        return []
    read = np.isfinite(achieved + actions).all(1)
    first, stop = runs(wrong + start)[0]
    message = (
        f"{len(wrong):,} of the {read.sum():,} actions that were checked in an episode do not "
        f"explain the next pose, first in {data.describe(first, stop)}."
    )
    # While the robot rests, a shifted or a rescaled action is right by chance.
    moving = read & (np.abs(np.c_[achieved[:, :6], actions[:, :6]]) > TOLERANCE).any(1)
    if len(wrong) < max(4, moving.sum() / 4):
        message += " Frames may be out of order, edited, or from several episodes."
        return [Finding(severity="warning", kind=WRONG_ACTIONS, message=message, episode=episode)]
    message += (
        f" {_cause(robot, achieved, actions, wrong)} A policy that learns them fails in CALVIN. "
        "Mend them, or use the data as released. To insist on them, give --trust-actions to "
        "`train` or `data import`."
    )
    return [Finding(severity="fault", kind=WRONG_ACTIONS, message=message, episode=episode)]


def _cause(robot: Values, achieved: Values, actions: Values, wrong: NDArray[np.intp]) -> str:
    given, right = actions[wrong, :GRIPPER], achieved[wrong, :GRIPPER]
    if _mostly(np.abs(given - right) <= TOLERANCE):
        return "The gripper's are recoded: CALVIN's is +1 to open and -1 to close."
    if any(_mostly(np.abs(given[:, :3] - robot[wrong + k, :3]) <= TOLERANCE) for k in (0, 1)):
        return "They look like absolute poses, where rel_actions should be motions."
    for shift in SHIFTS:
        inside = (wrong + shift >= 0) & (wrong + shift < len(achieved))
        if _mostly(np.abs(given[inside] - achieved[wrong[inside] + shift, :GRIPPER]) <= TOLERANCE):
            side = "later" if shift > 0 else "earlier"
            return f"They look shifted: each is the motion of {abs(shift)} frame(s) {side}."
    unclipped = np.where(np.abs(right) < 1, right, 0)
    power = (unclipped**2).sum(0)
    scales = (given * unclipped).sum(0) / np.where(power > 0, power, np.inf)
    errors = np.abs(given - scales * right) * (np.abs(right) < 1)
    if np.abs(scales).max() > 0 and _mostly(errors <= 0.05 * np.abs(given).max()):
        factor = scales[power.argmax()]
        return (
            f"They look rescaled, to {factor:.3g} times CALVIN's, which are in steps of 0.02 m and "
            "0.05 rad."
        )
    return "They are not shifted, absolute or rescaled, so they may be commands, not motions."


def _mostly(fitting: NDArray[np.bool_]) -> bool:
    return bool(len(fitting) and fitting.all(1).mean() >= 0.8)


def old_label_findings(data: DataSource, scenes: Mapping[int, str | None]) -> list[Finding]:
    """For an archive from before CALVIN's correction. `scenes` are its episodes' true ones."""
    coloured = [x for x in data.index.labels if re.search("_(red|blue|pink)_", x.task or "")]
    checked = wrong = 0
    for label in _spread(coloured if SCENE in data.index.spec.vectors else [], 4 * SAMPLED_LABELS):
        if letter := scenes.get(episode_of(data.index, label.start, label.stop)):
            with suppress(UserError):
                scene = data.read(label.start, label.stop, [SCENE])[SCENE]
                checked, wrong = (
                    checked + 1,
                    wrong + len(label_findings(data, label, scene, letter)),
                )
    if wrong < max(4, checked / 10):
        return []
    message = f"{wrong} of {checked} sampled labels name a block that does not move. {OLD_LABELS}"
    return [Finding(severity="fault", kind="label-conflict", message=message)]


def label_findings(
    data: DataSource, label: Label, scene: Values, letter: str | None = None
) -> list[Finding]:
    """`scene` is (T, 24), of the label's frames. `letter` overrides its episode's scene."""
    number = episode_of(data.index, label.start, label.stop)
    letter = letter or data.index.episodes[number].scene
    moved = np.abs(scene - scene[0])
    turned = np.abs(_wrapped(scene - scene[0]))
    for name, places, angles in _subjects(label.task or "", letter):
        still = (moved[:, places] < STILL[0]).all() and (turned[:, angles] < STILL[1]).all()
        if still and len(scene) > 1:
            message = (
                f"The label {label.task} of {data.describe(label.start, label.stop)} may be wrong: "
                f"{name} in {SCENE}."
            )
            return [
                Finding(severity="warning", kind="still-label", message=message, episode=number)
            ]
    return []


def _subjects(task: str, scene: str | None) -> Iterator[tuple[str, list[int], list[int]]]:
    """What the task has to move, and its places and angles in `scene_obs`."""
    colours = list(SCENES[scene].blocks) if scene in SCENES else []
    named = [place for place, colour in enumerate(colours) if f"_{colour}_block" in task]
    if named or "_block" in task or task.startswith(("place_in_", "push_into_")):
        firsts = [6 + 6 * place for place in named or range(3)]
        said = f"the {colours[named[0]]} block does not move" if named else "no block moves"
        places = [first + axis for first in firsts for axis in range(3)]
        yield said, places, [place + 3 for place in places]
        return
    for word, (name, place) in FITTINGS.items():
        if task.startswith(word) or task.endswith(f"_{word}"):
            yield f"the {name} does not change", [place], []


def _wrapped(angles: Values) -> Values:
    return np.asarray((angles + np.pi) % (2 * np.pi) - np.pi)
