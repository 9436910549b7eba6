"""One chain of instructions, by the official protocol."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.evaluation.protocol import policy_departures
from dreamformer.interfaces.benchmark import Benchmark, Chain
from dreamformer.interfaces.policy import Action, Goal, Policy
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Size
from dreamformer_schemas.results import ChainRecord, ChainResult

Actions = NDArray[np.float32]  # (T, A)


@dataclass(frozen=True)
class Arena:
    """Where a policy is tried: a benchmark, with the way in which its cameras are rendered."""

    name: str
    benchmark: Benchmark
    renderer: str
    cameras: Mapping[str, Size]
    action_repeat: int = 1


class Driver:
    """A policy at the controls of a simulator, shown only what it is entitled to."""

    def __init__(self, arena: Arena, scene: str, policy: Policy[Any]) -> None:
        spec = arena.benchmark.spec
        if unknown := set(policy.fields) - {*spec.cameras, *spec.vectors}:
            raise UserError(
                f"The policy observes {', '.join(sorted(unknown))}, which the {arena.name} "
                "simulator does not have. Choose another with --sim."
            )
        self.policy, self.scene, self.action_size = policy, scene, spec.action_size
        self.cameras = {name: size for name, size in arena.cameras.items() if name in policy.fields}
        self.simulator = arena.benchmark.simulator(scene, arena.renderer)
        self.repeat = arena.action_repeat
        self._held: list[Action] = []

    def instruct(self, text: str, task: str | None, carry: Any) -> Any:
        self._held = []
        goal = Goal(text, task, self.scene) if self.policy.privileged else Goal(text)
        return self.policy.instruct(goal, carry)

    def step(self, carry: Any) -> tuple[Action, Any]:
        """One step of the simulator. The policy is asked only when its last action has run out."""
        if not self._held:
            action, carry = self._ask(carry)
            self._held = [action] * self.repeat
        action = self._held.pop()
        self.simulator.step(action.copy())
        return action, carry

    def _ask(self, carry: Any) -> tuple[Action, Any]:
        seen = self.simulator.observe(self.cameras)
        given, carry = self.policy.act({name: seen[name] for name in self.policy.fields}, carry)
        action = np.array(given, np.float32)
        if action.shape != (self.action_size,) or not np.isfinite(action).all():
            raise UserError(
                f"The policy's action was {action.tolist()}, but an action is {self.action_size} "
                "finite numbers. Mend the policy, or if training diverged, use an earlier "
                "--checkpoint."
            )
        return action, carry


def chain_seed(seed: int, index: int) -> int:
    return int(np.random.SeedSequence([index, seed]).generate_state(1)[0])


class ChainRunner:
    """Runs chains in one simulator. A chain's record depends on the chain and the seed alone."""

    def __init__(
        self, arena: Arena, make_policy: Callable[[], Policy[Any]], step_limit: int, seed: int
    ) -> None:
        self.benchmark, self.step_limit, self.seed = arena.benchmark, step_limit, seed
        self.driver = Driver(arena, arena.benchmark.chain_scene, make_policy())

    def __call__(self, chain: Chain) -> tuple[ChainRecord, Actions]:
        driver, simulator = self.driver, self.driver.simulator
        simulator.reset(chain.start)
        carry = driver.policy.start(chain_seed(self.seed, chain.index))
        actions, steps, score = [], [], 0
        for task in chain.tasks:
            carry = driver.instruct(self.benchmark.sentence(task), task, carry)
            start, spent, done = simulator.snapshot(), 0, False
            while not done and spent < self.step_limit:
                action, carry = driver.step(carry)
                actions.append(action)
                spent += 1
                done = self.benchmark.task_done(task, start, simulator.snapshot())
            steps.append(spent)
            if not done:
                break
            score += 1
        result = ChainResult(index=chain.index, tasks=chain.tasks, score=score, steps=tuple(steps))
        reasons = policy_departures(driver.policy, self.benchmark)
        return ChainRecord(chain=result, reasons=reasons), np.stack(actions)
