"""CALVIN's two cameras, on a copy of the scene that has looks and no physics."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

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
Pose = tuple[Sequence[float], Sequence[float]]  # position, quaternion

STATIC_VIEW = pybullet.computeViewMatrix(
    (2.871459, -2.166602, 2.555160), (-0.026242, -0.030233, 0.392), (0.404140, 0.226298, 0.886262)
)
STATIC_LENS = pybullet.computeProjectionMatrixFOV(10, 1, 0.01, 10)
_GRIPPER_LENS = pybullet.computeProjectionMatrixFOV(75, 1, 0.01, 2)
# Its eye, forward and up, in the tool's frame.
_GRIPPER_MOUNT = np.array([(-0.1, 0, -0.14), (0.2675, 0, 0.9636), (0.9636, 0, -0.2675)])
_OUT_OF_SIGHT: Pose = ((0, 0, 100), (0, 0, 0, 1))


class Layer(NamedTuple):
    """Some of the bodies, as one camera sees them."""

    rgba: NDArray[np.uint32]  # (height, width), a byte for each channel
    depth: NDArray[np.float32]  # (height, width)

    def over(self, other: "Layer") -> "Layer":
        nearer = self.depth < other.depth
        return Layer(np.where(nearer, self.rgba, other.rgba), np.minimum(self.depth, other.depth))

    def picture(self) -> NDArray[np.uint8]:
        return self.rgba[..., None].view(np.uint8)[..., :3].copy()


class Cameras:
    """A picture depends on robot_obs and scene_obs alone, and taking one disturbs nothing."""

    def __init__(self, scene: str, folder: Path) -> None:
        self._bullet = Client()
        self._poses: dict[int, Pose] = {}
        # Nearest first: the renderer does not shade a pixel that is already covered.
        self._robot = self._load(panda_to_see(folder / "arm.urdf"), ROBOT_BASE)
        self._blocks = [self._load(looks.block(*b, folder)) for b in SCENES[scene].blocks.items()]
        self._fittings = self._load(looks.fittings(scene, folder))
        self._scenery = self._load(looks.scenery(scene, folder))
        self._fittings_state: list[float] = []
        self._scenery_layers: dict[Size, Layer] = {}
        self._backdrops: dict[Size, Layer] = {}  # the scenery with the fittings as they are now

    def take(
        self, sizes: Mapping[str, Size], robot_obs: Sequence[float], scene_obs: Sequence[float]
    ) -> Observation:
        joints = [*robot_obs[7:14], robot_obs[6] / 2, robot_obs[6] / 2]
        self._bullet.resetJointStatesMultiDof(self._robot, ARM + FINGERS, [[q] for q in joints])
        for i, block in enumerate(self._blocks):
            pose = scene_obs[6 + 6 * i : 12 + 6 * i]
            self._poses[block] = (pose[:3], pybullet.getQuaternionFromEuler(pose[3:]))
        # To 0.1 mm, so that a door that only trembles is not drawn again.
        self._set_fittings([round(value, 4) for value in scene_obs[:6]])
        views = {"rgb_static": self._static, "rgb_gripper": self._gripper}
        return {name: views[name]((size[0], size[1])).picture() for name, size in sizes.items()}

    def render(self, size: Size, view: Matrix, lens: Matrix, *only: int) -> Layer:
        """These bodies, or all of them, as the last `take` arranged them."""
        for body, pose in self._poses.items():
            shown = body in only or not only
            self._bullet.resetBasePositionAndOrientation(body, *(pose if shown else _OUT_OF_SIGHT))
        _, _, rgba, depth, _ = self._bullet.getCameraImage(
            size[1],
            size[0],
            view,
            lens,
            lightDirection=(0.25, -0.55, 0.8),
            lightAmbientCoeff=0.62,
            lightDiffuseCoeff=0.42,
            lightSpecularCoeff=0.0,
            renderer=pybullet.ER_TINY_RENDERER,
            flags=pybullet.ER_NO_SEGMENTATION_MASK,
        )
        # PyBullet returns flat tuples where it was compiled without NumPy.
        packed = np.asarray(rgba, np.uint8).view(np.uint32)
        return Layer(packed.reshape(size), np.asarray(depth, np.float32).reshape(size))

    def close(self) -> None:
        self._bullet.close()

    def _load(self, urdf: str, position: Sequence[float] = (0, 0, 0)) -> int:
        flags = pybullet.URDF_IGNORE_COLLISION_SHAPES
        body: int = self._bullet.loadURDF(urdf, position, useFixedBase=True, flags=flags)
        self._poses[body] = self._bullet.getBasePositionAndOrientation(body)
        return body

    def _set_fittings(self, state: list[float]) -> None:
        if state == self._fittings_state:
            return
        self._fittings_state = state
        self._backdrops.clear()
        self._bullet.resetJointStatesMultiDof(self._fittings, JOINTS, [[q] for q in state[:4]])
        for link, lit, colour in ((LIGHT, state[4], looks.YELLOW), (LED, state[5], looks.GREEN)):
            rgba = (*(colour if lit else looks.WHITE), 1)
            self._bullet.changeVisualShape(self._fittings, link, rgbaColor=rgba)

    def _static(self, size: Size) -> Layer:
        """Most of this view never changes, so only what moved is drawn, and merged by depth."""
        camera = (size, STATIC_VIEW, STATIC_LENS)
        if size not in self._scenery_layers:
            self._scenery_layers[size] = self.render(*camera, self._scenery)
        if size not in self._backdrops:
            fittings = self.render(*camera, self._fittings)
            self._backdrops[size] = fittings.over(self._scenery_layers[size])
        return self.render(*camera, self._robot, *self._blocks).over(self._backdrops[size])

    def _gripper(self, size: Size) -> Layer:
        position, orientation = self._bullet.getLinkState(self._robot, TOOL)[:2]
        rotation = np.reshape(pybullet.getMatrixFromQuaternion(orientation), (3, 3))
        offset, forward, up = _GRIPPER_MOUNT @ rotation.T
        eye = offset + position
        view = pybullet.computeViewMatrix(eye.tolist(), (eye + forward).tolist(), up.tolist())
        return self.render(size, view, _GRIPPER_LENS)
