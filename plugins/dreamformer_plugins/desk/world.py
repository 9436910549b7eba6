"""One episode's physics: the robot, the blocks, the desk and its lights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pybullet

from dreamformer.interfaces.benchmark import Snapshot
from dreamformer.interfaces.policy import Action, Observation
from dreamformer_plugins.calvin.scenes import BLOCK_WIDTH, SWITCH_TRAVEL, Scene
from dreamformer_plugins.desk import furniture
from dreamformer_plugins.desk.arm import Arm
from dreamformer_plugins.desk.client import Client
from dreamformer_plugins.desk.furniture import BUTTON, BUTTON_TRAVEL, DRAWER, LINKS, SLIDE, SWITCH
from dreamformer_plugins.desk.panda import panda_to_touch
from dreamformer_plugins.desk.urdf import desk_frame

JOINTS = (SLIDE, DRAWER, BUTTON, SWITCH)  # in the order of scene_obs
_SUBSTEPS = 8  # of 1/240 s
_HOLDING_FORCE = 4.0
_HANDLE_BEVEL = 0.005


@dataclass(frozen=True)
class Plans:
    """A scene, and the URDF files of its robot and desk."""

    scene: Scene
    robot: str
    desk: str


def draw_plans(scene: Scene, folder: Path) -> Plans:
    fittings = furniture.fittings(scene, _HANDLE_BEVEL)
    desk = desk_frame(folder / "desk.urdf", fittings)
    fixed = furniture.table(scene) + furniture.cabinet(scene) + furniture.stand(scene)
    desk.collide("base_link", fixed, concave="yes")
    for name, fitting in zip(LINKS, fittings, strict=True):
        desk.collide(name, fitting.body + fitting.handle)
    return Plans(scene, panda_to_touch(folder / "panda.urdf"), desk.save())


class World:
    """Built anew for each episode, since PyBullet's contacts survive a restored state."""

    def __init__(self, bullet: Client, plans: Plans, state: Observation) -> None:
        self.bullet = bullet
        bullet.resetSimulation()
        bullet.setGravity(0, 0, -9.8)
        bullet.setPhysicsEngineParameter(deterministicOverlappingPairs=1)
        scene_obs = [float(value) for value in state["scene_obs"]]
        self.arm = Arm(bullet, plans.robot, [float(value) for value in state["robot_obs"]])
        self.blocks = {
            colour: self._add_block(length, scene_obs[6 + 6 * i : 12 + 6 * i])
            for i, (colour, length) in enumerate(plans.scene.blocks.items())
        }
        self.desk = self._add_desk(plans.desk, scene_obs[:4])
        floor = bullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=(100, 100, 5))
        floor = bullet.createMultiBody(0, floor, basePosition=(0, 0, -5))
        bullet.changeDynamics(floor, -1, lateralFriction=1.0)
        self._bulb, self._led = round(scene_obs[4]), round(scene_obs[5])
        # CALVIN forgets both at a reset, so a switch that starts up counts as just flipped.
        self._pressed = self._raised = False
        bullet.stepSimulation()

    def step(self, action: Action) -> None:
        self.arm.command(action)
        for _ in range(_SUBSTEPS):
            self.bullet.stepSimulation()
        _, _, button, switch = self._joints()
        pressed, raised = button > BUTTON_TRAVEL / 2, switch > SWITCH_TRAVEL / 2
        if pressed and not self._pressed:
            self._led = 1 - self._led
        if raised != self._raised:
            self._bulb = int(raised)
        self._pressed, self._raised = pressed, raised

    def scene_obs(self) -> list[float]:
        values = [*self._joints(), self._bulb, self._led]
        for uid in self.blocks.values():
            position, orientation = self.bullet.getBasePositionAndOrientation(uid)
            values += position + pybullet.getEulerFromQuaternion(orientation)
        return values

    def info(self) -> Snapshot:
        """What CALVIN's success rules read of `calvin_env`'s info."""
        slide, drawer, _, _ = self._joints()
        robot = self.arm.uid
        return {
            "robot_info": {"uid": robot, "contacts": self.bullet.getContactPoints(robot)},
            "scene_info": {
                "fixed_objects": {"table": {"uid": self.desk, "links": {**LINKS, "base_link": -1}}},
                "movable_objects": {
                    f"block_{colour}": self._block_info(uid) for colour, uid in self.blocks.items()
                },
                "doors": {
                    "base__slide": {"current_state": slide},
                    "base__drawer": {"current_state": drawer},
                },
                "lights": {
                    "lightbulb": {"logical_state": self._bulb},
                    "led": {"logical_state": self._led},
                },
            },
        }

    def _joints(self) -> list[float]:
        return [state[0] for state in self.bullet.getJointStates(self.desk, JOINTS)]

    def _block_info(self, uid: int) -> dict[str, Any]:
        position, orientation = self.bullet.getBasePositionAndOrientation(uid)
        linear, angular = self.bullet.getBaseVelocity(uid)
        return {
            "uid": uid,
            "current_pos": position,
            "current_orn": orientation,
            "current_lin_vel": linear,
            "current_ang_vel": angular,
            "contacts": self.bullet.getContactPoints(uid),
        }

    def _add_block(self, length: float, pose: list[float]) -> int:
        half = (length / 2, BLOCK_WIDTH / 2, BLOCK_WIDTH / 2)
        uid: int = self.bullet.createMultiBody(
            baseMass=1.0,
            baseCollisionShapeIndex=self.bullet.createCollisionShape(
                pybullet.GEOM_BOX, halfExtents=half
            ),
            basePosition=pose[:3],
            baseOrientation=pybullet.getQuaternionFromEuler(pose[3:]),
        )
        self.bullet.changeDynamics(uid, -1, lateralFriction=0.7, spinningFriction=0.001)
        return uid

    def _add_desk(self, urdf: str, positions: list[float]) -> int:
        uid: int = self.bullet.loadURDF(urdf, flags=pybullet.URDF_IGNORE_VISUAL_SHAPES)
        for joint, position in zip(JOINTS, positions, strict=True):
            self.bullet.resetJointState(uid, joint, position)
            # Motors aim at 0: a position springs the button back, and a velocity brakes the rest.
            mode = pybullet.POSITION_CONTROL if joint == BUTTON else pybullet.VELOCITY_CONTROL
            self.bullet.setJointMotorControl2(uid, joint, mode, force=_HOLDING_FORCE)
        return uid
