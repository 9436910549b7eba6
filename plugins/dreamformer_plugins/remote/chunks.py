"""A policy that keeps its own state, and answers with one action or with several."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer_schemas.base import UserError


@dataclass(frozen=True)
class Turn:
    """Where in its episode a policy is asked."""

    seed: int
    text: str = ""
    begins_episode: bool = True
    begins_instruction: bool = True
    queue: tuple[Action, ...] = ()


class StatefulPolicy(Policy[Turn]):
    stated: object = None
    """The fingerprint that it gives for itself."""

    def __init__(self, action_size: int, execute: int | None = None) -> None:
        self.action_size, self.execute = action_size, execute

    @abstractmethod
    def ask(self, observation: Observation, turn: Turn) -> object:
        """An action (A,), or a chunk (H, A)."""

    def converted(self, action: Action) -> Action:
        return action

    def fingerprint(self) -> str | None:
        return None if self.stated is None else str(self.stated)

    def start(self, seed: int) -> Turn:
        return Turn(seed)

    def instruct(self, goal: Goal, carry: Turn) -> Turn:
        return Turn(carry.seed, goal.text, carry.begins_episode)

    def looks(self, carry: Turn) -> bool:
        return not carry.queue

    def act(self, observation: Observation, carry: Turn) -> tuple[Action, Turn]:
        first, *rest = carry.queue or self._chunk(self.ask(observation, carry))
        return first, replace(carry, begins_episode=False, begins_instruction=False, queue=(*rest,))

    def _chunk(self, given: object) -> list[Action]:
        if hasattr(given, "detach"):  # a tensor, perhaps on a GPU
            given = given.detach().float().cpu().numpy()
        try:
            actions = np.array(given, np.float32, ndmin=2)
        except (TypeError, ValueError):
            actions = np.empty((0, 0), np.float32)
        *batch, length, width = actions.shape
        if given is None or width != self.action_size or not length or np.prod(batch) != 1:
            found = f"the shape {np.shape(actions)}" if actions.size else repr(given)[:100]
            raise UserError(
                f"The policy answered with {None if given is None else found}, but an action here "
                f"is {self.action_size} numbers. Give one, or several in rows."
            )
        return [self.converted(row) for row in actions.reshape(length, width)[: self.execute]]
