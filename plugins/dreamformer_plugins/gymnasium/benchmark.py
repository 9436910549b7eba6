import os
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from typing import Any

import numpy as np

from dreamformer.interfaces.benchmark import Benchmark, Chain, Outcome, Simulator, Snapshot
from dreamformer.runtime.source_code import source_hash
from dreamformer.runtime.spelling import suggest
from dreamformer_plugins.gymnasium.config import GymnasiumConfig
from dreamformer_plugins.gymnasium.simulator import GymSimulator
from dreamformer_plugins.gymnasium.spaces import INFO, RENDER, action_dimensions
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.results import SUCCESS, Conditions, Metric

SEEDS = 10_000
SUCCESS_KEYS = ("is_success", "success")


class GymBenchmark(Benchmark):
    """Episode n is the environment reset with the seed n. It lasts until that ends it."""

    renderers: tuple[str, ...] = ("own",)
    official_steps: int | None = None
    episodes: int | None = 100
    stops_at_success = False
    task = "do the task"
    score = Metric(name="score", title="Score")
    simulator_class = GymSimulator
    install = "Install the `gymnasium` extra, and the package of the environment."

    def __init__(self, config: GymnasiumConfig) -> None:
        """Only a running environment shows what its fields are, so it takes one step here."""
        if not config.id:
            raise UserError(
                "The gymnasium simulator needs an environment: add --set sim.id=NAME to eval. It "
                "has no scripted play, so training needs --data."
            )
        self.config = config
        with closing(self.simulator_class(self._make(), {}, {})) as trial:
            env, actions = trial.env, action_dimensions(trial.env.action_space)
            trial.start(Chain(0, (), {}))
            own = {key.replace("/", "."): key for key in trial.sources if not key.startswith(INFO)}
            fields = config.fields or own
            seen = {name: trial.read(key) for name, key in fields.items()}
            trial.step(np.zeros(len(actions), np.float32))
            offered = [key for key in SUCCESS_KEYS if key in trial.snapshot()]
            self.step_rate = env.metadata.get("render_fps") or self.step_rate
            self.step_limit = config.steps or _registered_limit(config.id, env)
            self._module = type(env.unwrapped).__module__
        self._cameras = {name: key for name, key in fields.items() if seen[name].ndim == 3}
        self._vectors = {name: key for name, key in fields.items() if seen[name].ndim == 1}
        self.sensors = tuple(name for name, key in fields.items() if not key.startswith(INFO))
        self.spec = DataSpec(
            cameras={name: seen[name].shape[:2] for name in self._cameras},
            vectors={name: len(seen[name]) for name in self._vectors},
            action_size=len(actions),
            actions=actions,
            sensors=tuple(name for name in self._vectors if name in self.sensors),
        )
        self._success = config.success or next(iter(offered), None)
        self.metrics = (SUCCESS, self.score) if self._success else (self.score,)

    def _make(self) -> Any:
        """With no time limit, since the runner keeps that."""
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # pygame looks for a display otherwise
        rendering = {"render_mode": "rgb_array"} if RENDER in self.config.fields.values() else {}
        options: dict[str, Any] = {**rendering, **self.config.kwargs, "max_episode_steps": -1}
        try:
            import gymnasium

            return gymnasium.make(self.config.id, disable_env_checker=True, **options)
        except ImportError as error:
            raise UserError(f"{self.config.id} did not load ({error}). {self.install}") from error
        except Exception as error:
            raise UserError(
                f"Gymnasium could not make {self.config.id} ({error}). Check sim.id and "
                "sim.kwargs. If a module registers it, write sim.id=MODULE:NAME."
            ) from error

    @property
    def state_fields(self) -> tuple[str, ...]:
        return ()

    def version(self) -> str:
        """One's own environment changes without a new version, so its code is hashed."""
        registrar = self.config.id.split(":")[:-1]
        return f"gymnasium {version('gymnasium')}, code {source_hash([self._module, *registrar])}"

    def check_renderer(self, renderer: str) -> None:
        """It has drawn already, to show the size of its pictures."""

    def simulator(self, scene: str, renderer: str) -> Simulator:
        return self.simulator_class(self._make(), self._cameras, self._vectors)

    def chains(self) -> Sequence[Chain]:
        return [Chain(index, (self.task,), {}) for index in range(SEEDS)]

    def sentence(self, task: str) -> str:
        return self.config.sentence or task

    def sentence_for(self, task: str, labels: Sequence[str]) -> str:
        if self.config.sentence or not labels:
            return self.sentence(task)
        if labels[1:]:
            raise UserError(
                f"The training data has several sentences, such as {labels[0]!r} and "
                f"{labels[1]!r}. Say which task this environment sets: --set sim.sentence=TEXT."
            )
        return labels[0]

    def tasks_done(self, start: Snapshot, end: Snapshot) -> set[str]:
        return {self.task} if self._success and end.get(self._success) else set()

    def measure(self, outcome: Outcome) -> dict[str, float]:
        score = {self.score.name: (sum if self.config.score == "sum" else max)(outcome.rewards)}
        if not self._success:
            return score
        if not (outcome.success or self._success in outcome.end):  # or a typo would score 0%
            raise UserError(
                f"An episode ended with no {self._success!r} in its info. Set sim.success to the "
                f"key that says so. {suggest(self._success, list(map(str, outcome.end)))}"
            )
        return {SUCCESS.name: float(outcome.success)} | score

    def departures(self, conditions: Conditions) -> tuple[str, ...]:
        if self.official_steps is None:
            return (f"no official protocol is known for {self.config.id}",)
        return super().departures(conditions)


def _registered_limit(name: str, env: Any) -> int:
    import gymnasium

    if not (limit := gymnasium.spec(env.unwrapped.spec.id).max_episode_steps):
        raise UserError(f"{name} is registered with no step limit. Add --set sim.steps=N.")
    return limit
