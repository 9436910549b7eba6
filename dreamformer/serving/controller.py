"""A policy at the controls of one robot."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer_schemas.base import UserError


class Controller:
    """Keeps the policy's carry, and holds each action for `action_repeat` steps."""

    def __init__(self, policy: Policy[Any], action_size: int, action_repeat: int = 1) -> None:
        self.policy, self.action_size, self.action_repeat = policy, action_size, action_repeat
        self._carry: Any = None
        self._held: list[Action] = []

    def start(self, seed: int) -> None:
        self._carry, self._held = self.policy.start(seed), []

    def instruct(self, goal: Goal) -> None:
        """No action is held into another instruction."""
        self._carry, self._held = self.policy.instruct(goal, self._carry), []

    def looks(self) -> bool:
        """Whether the next action depends on the pictures that come with it."""
        return self.policy.looks(self._carry)

    def act(self, observe: Callable[[], Observation]) -> Action:
        """An array of the caller's own. `observe` is called only when the policy is asked."""
        if not self._held:
            given, self._carry = self.policy.act(observe(), self._carry)
            self._held = [self._checked(given)] * self.action_repeat
        return self._held.pop().copy()

    def _checked(self, given: Action) -> Action:
        action = np.array(given, np.float32)
        if action.shape != (self.action_size,) or not np.isfinite(action).all():
            raise UserError(
                f"The policy's action was {action.tolist()}, but an action is {self.action_size} "
                "finite numbers. Mend the policy, or if training diverged, use an earlier "
                "--checkpoint."
            )
        return action
