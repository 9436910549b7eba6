"""Starts and the actions that follow them, whose ends are goals."""

from math import tau
from pathlib import Path

import numpy as np

from dreamformer.data.sources import open_data
from dreamformer.data.windows import Spans, read_windows
from dreamformer.interfaces.data_source import Frames
from dreamformer_plugins.pusht.config import BLOCK, PUSHER, PushTGoalConfig
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION

COUNT = 1000
CLEAR = 145  # pixels from the block's origin, at which the pusher cannot touch it


def recorded(config: PushTGoalConfig) -> Frames:
    """`PUSHER` (COUNT, 2), `BLOCK` (COUNT, 3) and `ACTION` (COUNT, distance, 2)."""
    if not config.data:
        raise UserError(f"{config.name} takes its goals from recordings. Add --set sim.data=PATH.")
    data = open_data([Path(config.data)])
    vectors, held_out = data.index.spec.vectors, Spans.of_episodes(data.index, "validation")
    if (vectors.get(PUSHER), vectors.get(BLOCK), data.index.spec.action_size) != (2, 3, 2):
        raise UserError(
            f"{config.data} lacks Push-T's {PUSHER} or {BLOCK}. Name other recordings, or add "
            "--set sim.goals=straight."
        )
    if not held_out.count(config.distance):
        raise UserError(
            f"{config.data} has no held-out episode of {config.distance} frames. Hold some out "
            "when you import it, or lower sim.distance."
        )
    _, starts = held_out.draw(np.random.default_rng(0), COUNT, config.distance)
    frames = read_windows(data, starts, config.distance, [PUSHER, BLOCK, ACTION])
    return frames | {name: frames[name][:, 0] for name in (PUSHER, BLOCK)}


def straight(config: PushTGoalConfig) -> Frames:
    """The same, of a pusher that heads for the block from some side."""
    rng = np.random.default_rng(0)
    block, side = rng.uniform((200, 200, 0), (312, 312, tau), (COUNT, 3)), rng.random(COUNT) * tau
    pusher = block[:, :2] + CLEAR * np.stack([np.cos(side), np.sin(side)], axis=1)
    actions = np.linspace(pusher, block[:, :2], config.distance, axis=1, dtype=np.float32)
    return {PUSHER: pusher, BLOCK: block, ACTION: actions}
