"""A trained run in the shape that CALVIN's own evaluator, and others modelled on it, expect."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dreamformer.interfaces.policy import Action, Observation
from dreamformer.loading import load_policy
from dreamformer.run import Run
from dreamformer.serving.controller import Controller
from dreamformer.serving.session import Session
from dreamformer_plugins.calvin.benchmark import CalvinTasks
from dreamformer_schemas.base import UserError


class CalvinModel:
    """The agent of a run, with the `reset` and `step` of CALVIN's `CustomModel`.

    Its actions depend on `seed` and on what it has been given since `reset`, and nothing else.
    """

    def __init__(
        self,
        run: Path | str,
        *,
        device: str = "auto",
        checkpoint: int | None = None,
        seed: int = 0,
        allow_renderer_mismatch: bool = False,
    ) -> None:
        opened = Run.open(run)
        data = opened.trained("agent").data
        drawn_by = data.origin.simulator, data.origin.renderer
        CalvinTasks.dialect.check(data.spec, None if allow_renderer_mismatch else drawn_by)
        weights = opened.weights("agent", checkpoint)
        policy = load_policy(opened, device=device, weights=weights)
        controller = Controller(policy, data.spec.action_size, data.origin.action_repeat)
        self._session = Session(controller, seed)

    def reset(self) -> None:
        """Forget everything seen so far. CALVIN's evaluator calls this before each instruction."""
        self._session.reset()

    def step(self, obs: Mapping[str, Any], goal: str) -> Action:
        """The next relative action, (7,), for `calvin_env`'s raw observation and a sentence."""
        if not isinstance(goal, str):
            raise UserError(
                f"The goal is a {type(goal).__name__}. Pass the instruction's text: the run embeds "
                "it with its own language model."
            )
        command = self._session.step(self._observation(obs), goal)
        command[-1] = 1 if command[-1] > 0 else -1
        return command

    def _observation(self, obs: Mapping[str, Any]) -> Observation:
        fields = {**obs, **obs.get("rgb_obs", {})}
        observation: Observation = {}
        for name in self._session.controller.policy.fields:
            if name not in fields:
                raise UserError(f"The observation has no {name}. Pass calvin_env's own, unwrapped.")
            value = np.asarray(fields[name])
            if name not in CalvinTasks.spec.cameras:
                observation[name] = value.astype(np.float32)
            elif value.dtype == np.uint8 and value.shape[2:] == (3,):
                observation[name] = value.copy()
            else:
                raise UserError(
                    f"{name} is {value.dtype} {value.shape}, not uint8 (height, width, 3). Pass "
                    "calvin_env's own observation, unwrapped."
                )
        return observation
