"""One episode: a chain of one or more instructions."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.evaluation.environment import Environment
from dreamformer.evaluation.protocol import policy_departures
from dreamformer.evaluation.sentences import sentence_at
from dreamformer.interfaces.benchmark import Chain, Feedback, Outcome
from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer.serving.controller import Controller
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import ChainRecord, ChainResult, Wording

Actions = NDArray[np.float32]  # (T, A)


class Driver:
    """A policy in a simulator, shown only what it is entitled to."""

    def __init__(self, env: Environment, scene: str, policy: Policy[Any]) -> None:
        spec = env.benchmark.spec
        if unknown := set(policy.fields) - {*spec.cameras, *spec.vectors}:
            raise UserError(
                f"The policy observes {', '.join(sorted(unknown))}, which the {env.name} "
                "simulator does not have. Choose another with --sim."
            )
        self.benchmark, self.policy, self.scene = env.benchmark, policy, scene
        self.cameras = {name: size for name, size in env.cameras.items() if name in policy.fields}
        self.controller = Controller(policy, spec.action_size, env.action_repeat)
        self.simulator = env.benchmark.simulator(scene, env.renderer)

    def start(self, chain: Chain, seed: int) -> None:
        self.simulator.start(chain)
        self.controller.start(int(np.random.SeedSequence([chain.index, seed]).generate_state(1)[0]))
        self.actions: list[Action] = []
        self.rewards: list[float] = []
        self.seen: Observation = {}
        self.ended = False

    def follow(self, text: str, task: str | None, limit: int) -> Iterator[int]:
        """Take up to `limit` steps while the episode lasts, and yield the count after each."""
        privileged = self.policy.privileged
        self.controller.instruct(Goal(text, task, self.scene) if privileged else Goal(text))
        for step in range(1, limit + 1):
            self.actions.append(action := self.controller.act(self._observe))
            feedback = self.simulator.step(action.copy()) or Feedback()
            self.rewards.append(feedback.reward)
            self.ended = feedback.ended
            yield step
            if self.ended:
                return

    def measure(self, success: bool) -> dict[str, float]:
        return self.benchmark.measure(Outcome(success, self.rewards, self.simulator.snapshot()))

    def _observe(self) -> Observation:
        looks = self.controller.looks() or not self.seen
        self.seen = self.seen | self.simulator.observe(self.cameras if looks else {})
        return {name: self.seen[name] for name in self.policy.fields}


class ChainRunner:
    """Runs chains in one simulator. A chain's record depends on the chain and the seed alone."""

    def __init__(
        self,
        env: Environment,
        make_policy: Callable[[], Policy[Any]],
        sentences: Mapping[str, Wording],
        step_limit: int,
        seed: int,
    ) -> None:
        self.benchmark, self.sentences = env.benchmark, sentences
        self.step_limit, self.seed = step_limit, seed
        self.driver = Driver(env, env.benchmark.chain_scene, make_policy())

    def __call__(self, chain: Chain) -> tuple[ChainRecord, Actions]:
        driver, steps, score = self.driver, [], 0
        driver.start(chain, self.seed)
        for place, task in enumerate(chain.tasks):
            stops = self.benchmark.stops_at_success or place + 1 < len(chain.tasks)
            text = sentence_at(self.sentences[task], chain.index, place)
            spent, done = self._attempt(text, task, stops)
            steps.append(spent)
            score += done
            if driver.ended or not done:
                break
        record = ChainRecord(
            chain=ChainResult(index=chain.index, tasks=chain.tasks, score=score, steps=(*steps,)),
            metrics=driver.measure(score == len(chain.tasks)),
            reasons=policy_departures(driver.policy, self.benchmark),
        )
        return record, np.stack(driver.actions)

    def _attempt(self, text: str, task: str, stop_at_success: bool) -> tuple[int, bool]:
        """The steps spent, and whether the task was done after any of them."""
        simulator, spent, done = self.driver.simulator, 0, False
        start = simulator.snapshot()
        for _ in self.driver.follow(text, task, self.step_limit):
            spent += 1
            done = done or bool(self.benchmark.task_done(task, start, simulator.snapshot()))
            if done and stop_at_success:
                break
        return spent, done
