"""From the measured times and sizes to those of the whole stage."""

import math
from collections.abc import Mapping

from dreamformer.training.schedule import Schedule
from dreamformer_schemas.parts import AlgorithmConfig
from dreamformer_schemas.run import TrainingState
from dreamformer_schemas.watching import PhaseEstimate


def updates_left(
    schedule: Schedule, state: TrainingState, paces: Mapping[str, float]
) -> tuple[list[PhaseEstimate], bool]:
    """Each phase's updates at these seconds for one, and whether the clock takes any away."""
    config, step, seconds = schedule.config, state.step, state.seconds
    phases, cut_short = [], False
    for name, pace in paces.items():
        end = schedule.ends[name]
        by_steps = end * config.steps - step if config.steps else math.inf
        by_time = (60 * config.minutes * end - seconds) / pace if config.minutes else math.inf
        updates = max(1, math.ceil(round(min(by_steps, by_time), 6)))
        cut_short |= updates < round(by_steps, 6) < math.inf
        step, seconds = step + updates, seconds + updates * pace
        phases.append(PhaseEstimate(name=name, updates=updates, seconds_per_update=pace))
    return phases, cut_short


def saves(config: AlgorithmConfig, step: int, phases: list[PhaseEstimate]) -> tuple[int, int]:
    """The checkpoints that will be written after `step`, about, and the snapshots among them."""
    last = step + sum(phase.updates for phase in phases)
    seconds = sum(phase.updates * phase.seconds_per_update for phase in phases)
    snapshots, by_steps = (
        last // every - step // every for every in (config.snapshot_every, config.checkpoint_every)
    )
    by_time = int(seconds / (60 * config.checkpoint_minutes))
    return max(snapshots, by_steps, by_time) + len(phases), snapshots
