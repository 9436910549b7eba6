"""The desk and the hand, as the script reads them from robot_obs and scene_obs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dreamformer.interfaces.policy import Observation
from dreamformer_plugins.calvin.scenes import BLOCK_WIDTH, DOOR_WIDTH, DRAWER_Z, TABLE_Z, Scene

Vector = NDArray[np.float64]

RIGHT, BACK, UP = np.eye(3)
TABLE_FRONT = -0.18
SHELF_FRONT = 0.02


def vector(*values: float) -> Vector:
    return np.array(values, dtype=np.float64)


def length(offset: Vector) -> float:
    return math.hypot(*offset)


def wrap(angles: Vector) -> Vector:
    return (angles + math.pi) % (2 * math.pi) - math.pi


def axes_of(euler: Vector) -> Vector:
    """A body's own x, y and z as the rows of a (3, 3) array."""
    (cr, cp, cy), (sr, sp, sy) = np.cos(euler).tolist(), np.sin(euler).tolist()
    return np.array(
        [
            [cy * cp, sy * cp, -sp],
            [cy * sp * sr - sy * cr, sy * sp * sr + cy * cr, cp * sr],
            [cy * sp * cr + sy * sr, sy * sp * cr - cy * sr, cp * cr],
        ]
    )


@dataclass(frozen=True, eq=False)
class Block:
    colour: str
    position: Vector
    axes: Vector
    half_sizes: Vector

    def extent(self, direction: Vector) -> float:
        """How far the block reaches from its centre along a unit direction."""
        return float(np.abs(self.axes @ direction) @ self.half_sizes)

    def distance(self, points: Vector) -> Vector:
        """From each of the points (..., 3) to the block's surface."""
        outside = np.abs((points - self.position) @ self.axes.T) - self.half_sizes
        distances: Vector = np.linalg.norm(np.maximum(outside, 0), axis=-1)
        return distances

    @cached_property
    def bottom(self) -> float:
        return float(self.position[2]) - self.extent(UP)

    @cached_property
    def place(self) -> str | None:
        """Where it rests: `table`, `slider` (the shelf) or `drawer`. None in the air or lost."""
        if abs(self.bottom - DRAWER_Z) < 0.008:
            return "drawer"
        if abs(self.bottom - TABLE_Z) < 0.004:
            return "table" if self.position[1] < SHELF_FRONT else "slider"
        return None


@dataclass(frozen=True, eq=False)
class World:
    scene: Scene
    tool: Vector
    euler: Vector
    gap: float
    closing: bool
    """Whether the last command was to close the fingers."""
    slider: float
    drawer: float
    button: float
    switch: float
    bulb: bool
    led: bool
    blocks: dict[str, Block]

    @classmethod
    def read(cls, observation: Observation, scene: Scene) -> Self:
        robot, desk = (observation[name].astype(np.float64) for name in ("robot_obs", "scene_obs"))
        blocks = {
            colour: Block(
                colour, pose[:3], axes_of(pose[3:]), vector(size, BLOCK_WIDTH, BLOCK_WIDTH) / 2
            )
            for (colour, size), pose in zip(
                scene.blocks.items(), desk[6:].reshape(3, 6), strict=True
            )
        }
        slider, drawer, button, switch, bulb, led = desk[:6].tolist()
        hand = (robot[:3], robot[3:6], float(robot[6]), bool(robot[14] < 0))
        return cls(scene, *hand, slider, drawer, button, switch, bulb > 0.5, led > 0.5, blocks)

    @cached_property
    def hand_axes(self) -> Vector:
        """The fingers open along the second axis and point along the third."""
        return axes_of(self.euler)

    @cached_property
    def between_fingers(self) -> Block | None:
        for block in sorted(self.blocks.values(), key=lambda b: length(b.position - self.tool)):
            ahead, across, along = np.abs(self.hand_axes @ (block.position - self.tool))
            if (
                self.gap > 0.03
                and across < 0.025
                and ahead < block.extent(self.hand_axes[0]) + 0.003
                and along < block.extent(self.hand_axes[2]) + 0.007
            ):
                return block
        return None

    @cached_property
    def pinched(self) -> Block | None:
        """The block that both fingers touch, or all but touch."""
        block = self.between_fingers
        if block is None:
            return None
        width = 2 * block.half_sizes[np.abs(block.axes @ self.hand_axes[1]).argmax()]
        return block if self.gap < width + 0.006 else None

    @property
    def held(self) -> Block | None:
        return self.pinched if self.closing else None

    @property
    def carried(self) -> Block | None:
        """The block that is held off the desk."""
        return self.held if self.held and not self.held.place else None

    @property
    def door_x(self) -> float:
        return self.scene.door_x - self.slider

    @property
    def openings(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The shelf's spans of x to the left and to the right of the door."""
        left, right = self.scene.shelf_x
        return (left, self.door_x - DOOR_WIDTH / 2), (self.door_x + DOOR_WIDTH / 2, right)

    def others(self, block: Block) -> list[Block]:
        return [other for other in self.blocks.values() if other is not block]

    def on(self, block: Block) -> Block | None:
        """The block that lies on top of this one."""
        for other in self.others(block):
            offset = other.position - block.position
            resting = abs(other.bottom - block.position[2] - block.extent(UP)) < 0.006
            if resting and length(offset[:2]) < 0.045:
                return other
        return None
