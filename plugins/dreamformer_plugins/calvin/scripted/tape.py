"""Sends commands with an unsteady hand, and records what was seen and sent."""

import math
from collections.abc import Mapping

import numpy as np

from dreamformer.interfaces.benchmark import Simulator, Snapshot
from dreamformer.interfaces.data_source import Frames
from dreamformer.interfaces.policy import Observation
from dreamformer_plugins.calvin.scenes import Scene
from dreamformer_plugins.calvin.scripted.motion import Command, advance, steer
from dreamformer_plugins.calvin.scripted.world import World, length, wrap
from dreamformer_schemas.data import ACTION, Size

NOISE_MEMORY = 0.85  # the correlation of one step's noise with the next
# Correlated noise hides the script's corrections, since it goes on pushing against them. A rare,
# single jolt is followed by a clean recovery, and an L1 loss ignores the jolt itself.
JOLT_CHANCE = 0.1


class TapeFull(Exception):
    """The last frame has been recorded."""


class Tape:
    def __init__(
        self,
        simulator: Simulator,
        scene: Scene,
        frames: int,
        cameras: Mapping[str, Size],
        rng: np.random.Generator,
    ) -> None:
        self.simulator, self.scene, self.capacity = simulator, scene, frames
        self.cameras, self.rng = cameras, rng
        self.tremor = self.jolt = 0.0
        """The standard deviations of the noise and of a jolt, as shares of the largest action."""
        self.still = 0
        """For how many frames the hand has hardly moved."""
        self.snapshots: list[Snapshot] = []
        self._rows: list[Observation] = []
        self._noise = np.zeros(6)
        self._look()
        self._target = np.concatenate([self.world.tool, self.world.euler])

    @property
    def now(self) -> int:
        """The number of the frame that `world` shows."""
        return len(self._rows) - 1

    def send(self, command: Command) -> None:
        fresh = math.sqrt(1 - NOISE_MEMORY**2) * self.rng.standard_normal(6)
        self._noise = NOISE_MEMORY * self._noise + fresh
        action = steer(command, self._target)
        # Like a person's, the hand is steadier when it moves slowly.
        haste = 0.5 + float(np.abs(action[:3]).max())
        jolt = self.rng.normal(0, self.jolt, 6) * (self.rng.random() < JOLT_CHANCE)
        action[:6] = (action[:6] + self.tremor * haste * self._noise + jolt).clip(-1, 1)
        self._rows[-1][ACTION] = action
        if len(self._rows) == self.capacity:
            raise TapeFull
        self.simulator.step(action)
        self._target = advance(self._target, action)
        before = self.world
        self._look()
        moved = length(self.world.tool - before.tool) + abs(self.world.gap - before.gap)
        turned = length(wrap(self.world.euler - before.euler))
        self.still = self.still + 1 if moved < 0.0025 and turned < 0.015 else 0

    def frames(self) -> Frames:
        return {name: np.stack([row[name] for row in self._rows]) for name in self._rows[0]}

    def _look(self) -> None:
        observation = self.simulator.observe(self.cameras)
        self.world = World.read(observation, self.scene)
        self._rows.append(observation)
        self.snapshots.append(self.simulator.snapshot())
