from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dreamformer.interfaces.benchmark import Simulator, Snapshot
from dreamformer.interfaces.policy import Action, Observation
from dreamformer.runtime.images import Picture
from dreamformer_plugins.calvin.real import environment
from dreamformer_plugins.calvin.real.egl import drawing_on, load_triton_first
from dreamformer_plugins.calvin.robot import SPEC
from dreamformer_schemas.data import Size


class RealSimulator(Simulator):
    """One of CALVIN's scenes in `calvin_env`."""

    def __init__(
        self, root: Path, scene: str, renderer: str, egl_device: int | None = None
    ) -> None:
        if renderer == "egl":
            load_triton_first()
        self._egl_device = egl_device
        self._config = environment.configure(root, scene, egl=renderer == "egl")
        self._env: Any = None

    def reset(self, state: Observation) -> None:
        # calvin_env's own reset leaves physics state behind, which changes outcomes, and reloading
        # its scene leaks 12 MB under EGL. A new environment does neither.
        self.close()
        with drawing_on(self._egl_device):
            self._env = environment.open_environment(self._config)
        self._cameras = {f"rgb_{camera.name}": camera for camera in self._env.cameras}
        self._env.cameras = []  # or it renders them at every step
        robot, scene = (np.array(state[field], np.float64) for field in SPEC.vectors)
        self._env.robot.gripper_action = 1 if robot[-1] > 0 else -1
        self._state = self._env.reset(robot_obs=robot, scene_obs=scene)
        self._info: Snapshot = self._env.get_info()

    def step(self, action: Action) -> None:
        command = np.array(action, np.float32)  # a copy: commit 1431a46 scales it in place
        command[-1] = 1 if command[-1] > 0 else -1
        self._state, _, _, self._info = self._env.step(command)

    def observe(self, cameras: Mapping[str, Size]) -> Observation:
        vectors = {field: self._state[field].astype(np.float32) for field in SPEC.vectors}
        return vectors | {name: self._render(name, size) for name, size in cameras.items()}

    def snapshot(self) -> Snapshot:
        return self._info

    def close(self) -> None:
        if self._env is not None:
            environment.close_environment(self._env)
            self._env = None

    def _render(self, name: str, size: Size) -> Picture:
        camera = self._cameras[name]
        camera.height, camera.width = size
        picture, _ = camera.render()
        return np.ascontiguousarray(picture, np.uint8)
