from collections.abc import Mapping
from math import isfinite
from typing import Any

from dreamformer.interfaces.benchmark import Chain, Feedback, Simulator, Snapshot
from dreamformer.interfaces.policy import Action, Observation
from dreamformer.runtime.images import resize
from dreamformer.runtime.spelling import suggest
from dreamformer_plugins.gymnasium.spaces import RENDER, as_field, into_space, sources
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Size


class GymSimulator(Simulator):
    """A Gymnasium environment. `cameras` and `vectors` give the source of each field."""

    def __init__(self, env: Any, cameras: Mapping[str, str], vectors: Mapping[str, str]) -> None:
        self.env, self.cameras, self.vectors = env, cameras, vectors

    def start(self, chain: Chain) -> None:
        self.show(*self.env.reset(seed=chain.index))

    def reset(self, state: Observation) -> None:
        raise UserError("A Gymnasium environment starts from a seed, and cannot be given a state.")

    def step(self, action: Action) -> Feedback:
        command = into_space(action, self.env.action_space)
        observation, reward, terminated, truncated, info = self.env.step(command)
        if not isfinite(reward := float(reward)):
            raise UserError(f"The environment's reward was {reward}. Mend the environment.")
        self.show(observation, info, terminated)
        return Feedback(reward, ended=bool(terminated or truncated))

    def show(self, observation: Any, info: Mapping[str, Any], terminated: bool = False) -> None:
        """Take this as what the environment now shows."""
        self.sources = sources(observation, info)
        self._snapshot = {**info, "terminated": terminated}

    def observe(self, cameras: Mapping[str, Size]) -> Observation:
        pictures = {name: resize(self.read(self.cameras[name]), s) for name, s in cameras.items()}
        return pictures | {name: self.read(key) for name, key in self.vectors.items()}

    def read(self, key: str) -> Any:
        if key in self.sources:
            return as_field(key, self.sources[key])
        if key == RENDER:
            return as_field(key, self.env.render())
        raise UserError(
            f"sim.fields names {key!r}, which the environment does not give. "
            f"{suggest(key, [*self.sources, RENDER])}"
        )

    def snapshot(self) -> Snapshot:
        return self._snapshot

    def close(self) -> None:
        self.env.close()
