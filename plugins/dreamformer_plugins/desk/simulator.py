from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import ArrayLike

from dreamformer.interfaces.benchmark import Simulator, Snapshot
from dreamformer.interfaces.policy import Action, Observation
from dreamformer_plugins.calvin.scenes import SCENES, random_state
from dreamformer_plugins.desk.cameras import Cameras
from dreamformer_plugins.desk.client import Client
from dreamformer_plugins.desk.world import World, draw_plans
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Size


class DeskSimulator(Simulator):
    """One of the scenes A to D. It stands at an arbitrary start until it is reset."""

    def __init__(self, scene: str) -> None:
        self._folder = TemporaryDirectory(prefix="dreamformer-desk-")
        self._plans = draw_plans(SCENES[scene], Path(self._folder.name))
        self._cameras = Cameras(scene, Path(self._folder.name))
        self._bullet = Client()
        self.reset(random_state(scene, np.random.default_rng(0)))

    def reset(self, state: Observation) -> None:
        _check("robot_obs", state["robot_obs"], 15)
        _check("scene_obs", state["scene_obs"], 24)
        self.world = World(self._bullet, self._plans, state)

    def step(self, action: Action) -> None:
        _check("action", action, 7)
        self.world.step(np.asarray(action, dtype=np.float32))

    def observe(self, cameras: Mapping[str, Size]) -> Observation:
        robot, scene = self.world.arm.robot_obs(), self.world.scene_obs()
        pictures = self._cameras.take(cameras, robot, scene) if cameras else {}
        return pictures | {
            "robot_obs": np.array(robot, dtype=np.float32),
            "scene_obs": np.array(scene, dtype=np.float32),
        }

    def snapshot(self) -> Snapshot:
        return self.world.info()

    def close(self) -> None:
        self._cameras.close()
        self._bullet.close()
        self._folder.cleanup()


def _check(name: str, values: ArrayLike, width: int) -> None:
    """PyBullet would carry a NaN through the rest of the episode in silence."""
    if np.shape(values) != (width,) or not np.isfinite(np.asarray(values)).all():
        raise UserError(f"The desk needs {width} finite numbers as its {name}, not {values!r}.")
