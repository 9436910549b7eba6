"""One robot's use of a policy, where all that it sends is observations and sentences."""

import zlib

import numpy as np

from dreamformer.interfaces.policy import Action, Goal, Observation
from dreamformer.serving.controller import Controller


class Session:
    """Its actions depend on `seed` and on what it has been given since `reset`, and no more."""

    def __init__(self, controller: Controller, seed: int = 0) -> None:
        self.controller, self.seed = controller, seed
        self.reset()

    def reset(self, episode_seed: int | None = None) -> None:
        self.text: str | None = None
        self._episode_seed = episode_seed

    def step(self, observation: Observation, text: str, anew: bool = False) -> Action:
        """`anew` begins an instruction even if its words are those of the last."""
        if self.text is None:
            self.controller.start(self._seed_for(observation, text))
        if anew or text != self.text:
            self.controller.instruct(Goal(text))
        action = self.controller.act(lambda: observation)
        self.text = text  # only now, so that a refused first step leaves no trace
        return action

    def _seed_for(self, observation: Observation, text: str) -> int:
        """A harness gives no episode's number, so the first observation stands in for it."""
        if self._episode_seed is not None:
            return self._episode_seed
        given = [text.encode(), *(value.tobytes() for value in observation.values())]
        entropy = [self.seed, *map(zlib.crc32, given)]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])
