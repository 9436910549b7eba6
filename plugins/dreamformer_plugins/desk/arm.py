"""CALVIN's controller: a stored target pose, inverse kinematics and position motors."""

from collections.abc import Sequence

import numpy as np
import pybullet

from dreamformer.interfaces.policy import Action
from dreamformer_plugins.calvin.robot import FULL_STEP
from dreamformer_plugins.calvin.scenes import HOME_JOINTS, ROBOT_BASE
from dreamformer_plugins.desk.client import Client
from dreamformer_plugins.desk.panda import ARM, FINGERS, TOOL

_OPEN = 0.04  # each finger's travel
_FORCE = 200.0
_OPENING_FORCE = 2.0
_STEP = FULL_STEP.astype(np.float32)
_LOWER = np.array([-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973])
_UPPER = np.array([2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973])
_NULL_SPACE = ([-7] * 9, [7] * 9, [7] * 9, [*HOME_JOINTS, _OPEN, _OPEN])


class Arm:
    def __init__(self, bullet: Client, urdf: str, robot_obs: Sequence[float]) -> None:
        self._bullet = bullet
        self.uid = bullet.loadURDF(
            urdf, ROBOT_BASE, useFixedBase=True, flags=pybullet.URDF_IGNORE_VISUAL_SHAPES
        )
        left, right = FINGERS
        gear = bullet.createConstraint(
            self.uid, left, self.uid, right, pybullet.JOINT_GEAR, (1, 0, 0), (0, 0, 0), (0, 0, 0)
        )
        bullet.changeConstraint(gear, gearRatio=-1, erp=0.1, maxForce=50)
        joints, finger = robot_obs[7:14], robot_obs[6] / 2
        for joint, position in zip(ARM + FINGERS, [*joints, finger, finger], strict=True):
            bullet.resetJointState(self.uid, joint, position)
        self._drive(ARM, joints, _FORCE, speed=2.0)
        self._drive(FINGERS, [finger, finger], _FORCE, speed=1.0)
        self._target = np.array(self._tool_pose())
        self._gripper = 1.0 if robot_obs[14] > 0 else -1.0

    def command(self, action: Action) -> None:
        """Increments add to the stored target, so it winds up while the arm is blocked."""
        self._target += action[:6] * _STEP
        self._gripper = 1.0 if action[6] > 0 else -1.0
        target = self._target.tolist()
        joints = self._bullet.calculateInverseKinematics(
            self.uid, TOOL, target[:3], pybullet.getQuaternionFromEuler(target[3:]), *_NULL_SPACE
        )
        self._drive(ARM, np.clip(joints[:7], _LOWER, _UPPER).tolist(), _FORCE, speed=2.0)
        finger, force = (_OPEN, _OPENING_FORCE) if self._gripper > 0 else (0.0, _FORCE)
        self._drive(FINGERS, [finger, finger], force, speed=1.0)

    def robot_obs(self) -> list[float]:
        *joints, left, right = (s[0] for s in self._bullet.getJointStates(self.uid, ARM + FINGERS))
        return [*self._tool_pose(), left + right, *joints, self._gripper]

    def _tool_pose(self) -> list[float]:
        position, orientation = self._bullet.getLinkState(self.uid, TOOL)[:2]
        return [*position, *pybullet.getEulerFromQuaternion(orientation)]

    def _drive(
        self, joints: Sequence[int], targets: Sequence[float], force: float, speed: float
    ) -> None:
        motor = self._bullet.setJointMotorControl2  # the array form takes no speed limit
        for joint, target in zip(joints, targets, strict=True):
            motor(
                self.uid, joint, pybullet.POSITION_CONTROL, target, force=force, maxVelocity=speed
            )
