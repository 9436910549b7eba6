"""CALVIN's two cameras, on a copy of the scene that has looks and no physics."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pybullet
from numpy.typing import NDArray

from dreamformer.interfaces.policy import Observation
from dreamformer_plugins.calvin.scenes import ROBOT_BASE, SCENES
from dreamformer_plugins.desk import looks
from dreamformer_plugins.desk.client import Client
from dreamformer_plugins.desk.furniture import LED, LIGHT
from dreamformer_plugins.desk.panda import ARM, FINGERS, TOOL, panda_to_see
from dreamformer_plugins.desk.world import JOINTS
from dreamformer_schemas.data import Size

Matrix = tuple[float, ...]

_STATIC_VIEW = pybullet.computeViewMatrix(
    (2.871459, -2.166602, 2.555160), (-0.026242, -0.030233, 0.392), (0.404140, 0.226298, 0.886262)
)
_STATIC_LENS = pybullet.computeProjectionMatrixFOV(10, 1, 0.01, 10)
_GRIPPER_LENS = pybullet.computeProjectionMatrixFOV(75, 1, 0.01, 2)
# Its eye, forward and up, in the tool's frame.
_GRIPPER_MOUNT = np.array([(-0.1, 0, -0.14), (0.2675, 0, 0.9636), (0.9636, 0, -0.2675)])


class Cameras:
    """A picture depends on robot_obs and scene_obs alone, and taking one disturbs nothing."""

    def __init__(self, scene: str, folder: Path) -> None:
        self._bullet = Client()
        self._robot = self._load(panda_to_see(folder / "arm.urdf"), ROBOT_BASE)
        self._blocks = [self._load(looks.block(*b, folder)) for b in SCENES[scene].blocks.items()]
        self._fittings = self._load(looks.fittings(scene, folder))
        self._scenery = self._load(looks.scenery(scene, folder))

    def take(
        self, sizes: Mapping[str, Size], robot: list[float], scene: list[float]
    ) -> Observation:
        self._arrange(robot, scene)
        views = {"rgb_static": self._static, "rgb_gripper": self._gripper}
        return {name: views[name](size) for name, size in sizes.items()}

    def close(self) -> None:
        self._bullet.close()

    def _load(self, urdf: str, position: tuple[float, ...] = (0, 0, 0)) -> int:
        flags = pybullet.URDF_IGNORE_COLLISION_SHAPES
        return int(self._bullet.loadURDF(urdf, position, useFixedBase=True, flags=flags))

    def _arrange(self, robot: list[float], scene: list[float]) -> None:
        bullet = self._bullet
        joints = [*robot[7:14], robot[6] / 2, robot[6] / 2]
        bullet.resetJointStatesMultiDof(self._robot, ARM + FINGERS, [[q] for q in joints])
        bullet.resetJointStatesMultiDof(self._fittings, JOINTS, [[q] for q in scene[:4]])
        for link, lit, colour in ((LIGHT, scene[4], looks.YELLOW), (LED, scene[5], looks.GREEN)):
            rgba = (*(colour if lit else looks.WHITE), 1)
            bullet.changeVisualShape(self._fittings, link, rgbaColor=rgba)
        for i, block in enumerate(self._blocks):
            pose = scene[6 + 6 * i : 12 + 6 * i]
            orientation = pybullet.getQuaternionFromEuler(pose[3:])
            bullet.resetBasePositionAndOrientation(block, pose[:3], orientation)

    def _static(self, size: Size) -> NDArray[np.uint8]:
        return self._render(size, _STATIC_VIEW, _STATIC_LENS)[0][..., :3].copy()

    def _gripper(self, size: Size) -> NDArray[np.uint8]:
        position, orientation = self._bullet.getLinkState(self._robot, TOOL)[:2]
        rotation = np.reshape(pybullet.getMatrixFromQuaternion(orientation), (3, 3))
        offset, forward, up = _GRIPPER_MOUNT @ rotation.T
        eye = offset + position
        view = pybullet.computeViewMatrix(eye.tolist(), (eye + forward).tolist(), up.tolist())
        return self._render(size, view, _GRIPPER_LENS)[0][..., :3].copy()

    def _render(self, size: Size, view: Matrix, lens: Matrix) -> tuple[NDArray[Any], NDArray[Any]]:
        """RGBA (height, width, 4) and depth (height, width)."""
        _, _, colour, depth, _ = self._bullet.getCameraImage(
            size[1],
            size[0],
            view,
            lens,
            renderer=pybullet.ER_TINY_RENDERER,
            flags=pybullet.ER_NO_SEGMENTATION_MASK,
        )
        # PyBullet returns flat tuples where it was compiled without NumPy.
        return np.asarray(colour, np.uint8).reshape(*size, 4), np.reshape(depth, size)
