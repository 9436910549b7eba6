"""A trained run in the shape that CALVIN's own evaluator, and others modelled on it, expect."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dreamformer.evaluation.environment import misfit
from dreamformer.interfaces.policy import Action, Goal, Observation
from dreamformer.loading import load_policy
from dreamformer.run import Run
from dreamformer.serving.controller import Controller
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
        if problem := misfit(data.spec, CalvinTasks.spec, "CALVIN's robot"):
            raise UserError(f"{problem} Use a run that trained on CALVIN's data.")
        simulator, renderer = data.origin.simulator, data.origin.renderer
        if renderer and (simulator, renderer) != ("calvin", "egl") and not allow_renderer_mismatch:
            raise UserError(
                f"{run} trained on pictures from {simulator or 'another simulator'}'s {renderer} "
                "renderer, so it would score too low on CALVIN's EGL pictures. If your harness "
                "draws as that did, pass allow_renderer_mismatch=True."
            )
        weights = opened.weights("agent", checkpoint)
        policy = load_policy(opened, device=device, weights=weights)
        self._controller = Controller(policy, data.spec.action_size, data.origin.action_repeat)
        self._seed = seed
        self.reset()

    def reset(self) -> None:
        """Forget everything seen so far. CALVIN's evaluator calls this before each instruction."""
        self._goal: str | None = None

    def step(self, obs: Mapping[str, Any], goal: str) -> Action:
        """The next relative action, (7,), for `calvin_env`'s raw observation and a sentence."""
        if not isinstance(goal, str):
            raise UserError(
                f"The goal is a {type(goal).__name__}. Pass the instruction's text: the run embeds "
                "it with its own language model."
            )
        observation = self._observation(obs)
        if self._goal is None:
            self._controller.start(self._episode_seed(observation, goal))
        if goal != self._goal:
            self._controller.instruct(Goal(goal))
            self._goal = goal
        command = self._controller.act(lambda: observation)
        command[-1] = 1 if command[-1] > 0 else -1
        return command

    def _observation(self, obs: Mapping[str, Any]) -> Observation:
        fields = {**obs, **obs.get("rgb_obs", {})}
        observation: Observation = {}
        for name in self._controller.policy.fields:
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

    def _episode_seed(self, observation: Observation, goal: str) -> int:
        """A harness gives no chain's number, so the first observation stands in for it."""
        given = [goal.encode(), *(value.tobytes() for value in observation.values())]
        entropy = [self._seed, *map(zlib.crc32, given)]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])
