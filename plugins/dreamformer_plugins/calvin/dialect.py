"""CALVIN as its own evaluator and vla-eval's client present it.

That client enlarges the wrist picture, leaves the joints out of the state, and adds each action to
the last target as it is, in metres and radians.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dreamformer.evaluation.environment import misfit
from dreamformer.interfaces.dialect import Dialect, Payload
from dreamformer.interfaces.policy import Action, Observation
from dreamformer.runtime.images import Picture, resize
from dreamformer_plugins.calvin.robot import FULL_STEP, SPEC
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import Readings

STATE = [0, 1, 2, 3, 4, 5, 6, 14]  # the entries of robot_obs that it sends
OPTIONAL = {"send_wrist_image": "rgb_gripper", "send_state": "robot_obs"}
UNITS = np.append(FULL_STEP, 1).astype(np.float32)
FARTHEST = 10  # full steps; a longer move is in other units
WRIST, ENLARGED = 84, 200
ACTION_SPEC = {
    name: {"name": name, "dims": dims, "format": form}
    for name, dims, form in (
        ("position", 3, "delta_xyz"),
        ("rotation", 3, "euler_xyz"),
        ("gripper", 1, "binary_close_negative"),
    )
}

_PLACES = (np.arange(ENLARGED) + 0.5) * WRIST / ENLARGED - 0.5
_ENLARGE = np.stack([np.interp(_PLACES, np.arange(WRIST), row) for row in np.eye(WRIST)], axis=1)
_RESTORE = np.linalg.pinv(_ENLARGE).astype(np.float32)  # (84, 200)


class CalvinDialect(Dialect):
    def for_model(self, observation: Observation) -> Payload:
        pictures = {name: x for name, x in observation.items() if name in SPEC.cameras}
        return {**observation, "rgb_obs": pictures, "depth_obs": {}}

    def check(self, spec: DataSpec, drawn_by: tuple[str | None, str | None] | None) -> None:
        if problem := misfit(spec, SPEC, "CALVIN's robot"):
            raise UserError(f"{problem} Use a run that trained on CALVIN's data.")
        if drawn_by and drawn_by[1] and drawn_by != ("calvin", "egl"):
            raise UserError(
                f"This run trained on pictures from {drawn_by[0] or 'another simulator'}'s "
                f"{drawn_by[1]} renderer, so it would score too low on CALVIN's EGL pictures. If "
                "your harness draws as that did, pass allow_renderer_mismatch=True, or give "
                "`serve` --allow-renderer-mismatch."
            )

    def handshake(self, fields: tuple[str, ...], readings: Readings) -> Payload:
        for name, entries in readings.items():
            if lacking := [n for n in entries if name != "robot_obs" or n not in STATE]:
                raise UserError(
                    f"This policy reads entries {lacking} of {name}, which vla-eval's CALVIN "
                    "client does not send. Score it with `dreamformer eval` or with CALVIN's own "
                    f"evaluator, or train it on entries {STATE} of robot_obs alone."
                )
        params = {param: name in fields for param, name in OPTIONAL.items()}
        return {"observation_params": params, "action_spec": ACTION_SPEC}

    def from_client(self, payload: Payload) -> Payload:
        given = dict(payload)
        if isinstance(images := given.get("images"), dict) and "rgb_gripper" in images:
            given["images"] = images | {"rgb_gripper": _restored(images["rgb_gripper"])}
        if isinstance(state := given.get("states"), np.ndarray) and state.shape == (len(STATE),):
            given["states"] = np.zeros(SPEC.vectors["robot_obs"], np.float32)
            given["states"][STATE] = state
        return given

    def to_client(self, action: Action) -> Action:
        return action * UNITS

    def wanted(self, sensors: tuple[str, ...], params: Mapping[str, Any]) -> tuple[str, ...]:
        if params.get("absolute_action"):
            raise UserError(
                "The server answers with absolute poses, and this simulator takes increments. "
                "Have it answer with increments, or score it with vla-eval."
            )
        return ("rgb_static", *(name for param, name in OPTIONAL.items() if params.get(param)))

    def to_server(self, observation: Observation) -> Payload:
        seen = dict(observation)
        if "rgb_gripper" in seen:
            seen["rgb_gripper"] = resize(seen["rgb_gripper"], (ENLARGED, ENLARGED))
        if "robot_obs" in seen:
            seen["robot_obs"] = seen["robot_obs"][STATE]
        return super().to_server(seen)

    def from_server(self, action: Action) -> Action:
        if np.abs(action[:3] / UNITS[:3]).max() > FARTHEST:
            raise UserError(
                f"The server asks the hand to move {np.abs(action[:3]).max():.2f} m in one step. "
                "vla-eval's CALVIN actions are in metres and radians. If the server's are CALVIN's "
                "own, from -1 to 1, add --set policy.convert=false."
            )
        return action / UNITS


def _restored(picture: Any) -> Any:
    """Undo the enlargement by least squares. Shrinking it would blur it a second time."""
    if getattr(picture, "shape", None) != (ENLARGED, ENLARGED, 3) or picture.dtype != np.uint8:
        return picture
    channels = _RESTORE @ picture.transpose(2, 0, 1).astype(np.float32, order="C") @ _RESTORE.T
    restored: Picture = channels.round().clip(0, 255).astype(np.uint8).transpose(1, 2, 0)
    return restored
