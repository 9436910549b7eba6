"""DINO-WM's protocol: reach a state that is known to be some steps away, from its picture."""

import hashlib
from collections.abc import Mapping
from math import pi, tau
from typing import Any

import numpy as np

from dreamformer.interfaces.benchmark import Chain, Feedback, Outcome, Simulator, Snapshot
from dreamformer.interfaces.data_source import Frames
from dreamformer.interfaces.policy import Action, Observation
from dreamformer_plugins.goal_reaching.config import GOAL
from dreamformer_plugins.pusht import pushes
from dreamformer_plugins.pusht.benchmark import PushT
from dreamformer_plugins.pusht.config import BLOCK, IMAGE, PUSHER, PushTGoalConfig
from dreamformer_plugins.pusht.simulator import PIXELS, PushTSimulator
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION
from dreamformer_schemas.results import SUCCESS

TRIES = 30
NEAR, ALIGNED = 20, pi / 9  # pixels, over the pusher's and the block's positions together; radians


def reached(state: Observation, goal: Observation) -> bool:
    pusher, block = (state[name] - goal[name] for name in (PUSHER, BLOCK))
    turn = abs((block[2] + pi) % tau - pi)
    return bool(np.linalg.norm([*pusher, *block[:2]]) < NEAR and turn < ALIGNED)


class GoalSimulator(PushTSimulator):
    def __init__(
        self, env: Any, cameras: Mapping[str, str], vectors: Mapping[str, str], starts: Frames
    ) -> None:
        super().__init__(env, cameras, vectors)
        self.starts = starts
        self.show(*self.env.reset(seed=0))
        self.goal = {
            key: self.read(key) for key in (PIXELS, "agent_pos")
        }  # until an episode starts

    def start(self, chain: Chain) -> None:
        """A push that ends where it began is passed over, so standing still never succeeds."""
        for row in np.random.default_rng(chain.index).permutation(pushes.COUNT)[:TRIES]:
            start = {name: values[row] for name, values in self.starts.items()}
            self.reset(start)
            for action in start[ACTION]:
                self.step(action)
            self.goal = {key: self.read(key) for key in self.goal}
            self.goal_state = self.observe({})
            self.reset(start)
            if not self.snapshot()["reached"]:
                return
        raise UserError("Nothing moves in the held-out recordings. Name others in sim.data.")

    def step(self, action: Action) -> Feedback:
        """Covering the usual target earns nothing, and ends nothing."""
        super().step(action)
        return Feedback()

    def read(self, key: str) -> Any:
        if key.startswith(GOAL):
            return self.goal[key.removeprefix(GOAL)].copy()
        return super().read(key)

    def snapshot(self) -> Snapshot:
        return {"reached": reached(self.observe({}), self.goal_state)}


class PushTGoal(PushT):
    official_steps = None
    episodes = 50
    stops_at_success = True
    task = "reach the goal"

    def __init__(self, config: PushTGoalConfig) -> None:
        self.starts = (pushes.recorded if config.goals == "recorded" else pushes.straight)(config)
        super().__init__(config)
        self.step_limit, self.metrics, self._success = 2 * config.distance, (SUCCESS,), "reached"
        self._cameras[GOAL + IMAGE] = GOAL + self._cameras[IMAGE]
        self._vectors[GOAL + PUSHER] = GOAL + self._vectors[PUSHER]
        self.sensors += (GOAL + IMAGE, GOAL + PUSHER)
        self.spec = self.spec.changed(
            cameras=self.spec.cameras | {GOAL + IMAGE: self.spec.cameras[IMAGE]},
            vectors=self.spec.vectors | {GOAL + PUSHER: 2},
        )

    def version(self) -> str:
        goals = hashlib.sha256(b"".join(each.tobytes() for each in self.starts.values()))
        return f"{super().version()}, goals {goals.hexdigest()[:8]}"

    def simulator(self, scene: str, renderer: str) -> Simulator:
        return GoalSimulator(self._make(), self._cameras, self._vectors, self.starts)

    def measure(self, outcome: Outcome) -> dict[str, float]:
        return {SUCCESS.name: float(outcome.success)}
