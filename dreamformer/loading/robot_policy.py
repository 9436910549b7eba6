"""A trained policy as a robot meets it: checked observations in, the robot's own units out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dreamformer.data.scaling import normalise, to_robot
from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.scaling import Scaling

DIMMEST = 32  # a picture of fractions with nothing brighter may not be in 0-255 at all


class RobotPolicy(Policy[Any]):
    def __init__(self, policy: Policy[Any], spec: DataSpec, scaling: Scaling | None) -> None:
        self.policy, self.spec, self.scaling = policy, spec, scaling
        self.fields, self.keeps_history = policy.fields, policy.keeps_history
        self.privileged = policy.privileged

    def start(self, seed: int) -> Any:
        return self.policy.start(seed)

    def instruct(self, goal: Goal, carry: Any) -> Any:
        if not (isinstance(goal, Goal) and isinstance(goal.text, str) and goal.text.strip()):
            raise UserError('Give the instruction as a Goal, as in Goal("open the drawer").')
        return self.policy.instruct(goal, carry)

    def looks(self, carry: Any) -> bool:
        return self.policy.looks(carry)

    def act(self, observation: Observation, carry: Any) -> tuple[Action, Any]:
        return self.act_batch([observation], [carry])[0]

    def act_batch(
        self, observations: Sequence[Observation], carries: Sequence[Any]
    ) -> list[tuple[Action, Any]]:
        seen = [self.checked(observation) for observation in observations]
        answers = self.policy.act_batch([normalise(x, self.scaling) for x in seen], carries)
        if not all(np.isfinite(action).all() for action, _ in answers):
            raise UserError(
                "The policy's action is not finite, so its training has diverged. Use an earlier "
                "--checkpoint."
            )
        pairs = zip(answers, seen, strict=True)
        return [(to_robot(action, x, self.scaling), carry) for (action, carry), x in pairs]

    def checked(self, observation: Observation) -> Observation:
        if missing := [name for name in self.fields if name not in observation]:
            raise UserError(
                f"The observation has no {', '.join(missing)}. The policy takes "
                f"{', '.join(self.fields)}."
            )
        arrays = {name: _as_array(name, observation[name]) for name in self.fields}
        widths = self.spec.vectors
        return {
            name: _as_vector(name, x, widths[name]) if name in widths else _as_picture(name, x)
            for name, x in arrays.items()
        }


def _as_array(name: str, given: object) -> NDArray[Any]:
    if isinstance(given, torch.Tensor):
        given = (given.float() if given.is_floating_point() else given).numpy(force=True)
    try:
        values = np.asarray(given)
    except ValueError:
        values = np.asarray(None)
    if values.dtype.kind not in "fiu" or not values.size:
        raise UserError(f"{name} is not an array of numbers.")
    if values.dtype.kind == "f" and not (np.abs(values) <= np.finfo(np.float32).max).all():
        raise UserError(f"{name} holds a value that is not finite. Check the sensor.")
    return values


def _as_vector(name: str, values: NDArray[Any], width: int) -> NDArray[np.float32]:
    if values.size != width or values.shape[-1:] not in ((width,), ()):
        raise UserError(f"{name} has the shape {values.shape}, and the policy takes ({width},).")
    return values.astype(np.float32).reshape(width)


def _as_picture(name: str, given: NDArray[Any]) -> NDArray[np.uint8]:
    values = given[0] if given.ndim == 4 and len(given) == 1 else given
    if values.ndim == 3 and values.shape[0] == 3 and values.shape[2] > 4:
        values = values.transpose(1, 2, 0)
    if values.ndim != 3 or values.shape[2] != 3:
        raise UserError(
            f"{name} has the shape {given.shape}. Give one RGB picture, as (height, width, 3) or "
            "(3, height, width)."
        )
    if values.dtype == np.uint8:
        return values
    low, high = values.min(), values.max()
    if values.dtype.kind == "f" and low >= 0 and high <= 1 + 1e-3:
        values = 255 * values.astype(np.float32).clip(max=1)
    elif low < 0 or high > 255 or (high < DIMMEST and (values % 1).any()):
        raise UserError(
            f"{name} has values from {low:.3g} to {high:.3g}. Give a picture in 0-255, or as "
            "floats in 0-1, with no other normalisation."
        )
    return np.asarray(values.round(), np.uint8)
