"""One policy that many threads use at once."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from dreamformer.interfaces.policy import Action, Goal, Observation, Policy

LARGEST_BATCH = 128


class _Request(NamedTuple):
    observation: Observation
    carry: Any
    answer: Future[tuple[Action, Any]]


class SharedPolicy(Policy[Any]):
    """The policy runs in one thread. Requests that come while it is busy form the next batch."""

    def __init__(self, policy: Policy[Any], largest_batch: int = LARGEST_BATCH) -> None:
        self.policy, self.largest_batch = policy, largest_batch
        self.fields, self.keeps_history = policy.fields, policy.keeps_history
        self.privileged = policy.privileged
        self._thread = ThreadPoolExecutor(1)
        self._waiting: deque[_Request] = deque()

    def start(self, seed: int) -> Any:
        return self._thread.submit(self.policy.start, seed).result()

    def instruct(self, goal: Goal, carry: Any) -> Any:
        return self._thread.submit(self.policy.instruct, goal, carry).result()

    def looks(self, carry: Any) -> bool:
        return self.policy.looks(carry)

    def act(self, observation: Observation, carry: Any) -> tuple[Action, Any]:
        self._waiting.append(request := _Request(observation, carry, Future()))
        self._thread.submit(self._take_batch)
        return request.answer.result()

    def close(self) -> None:
        self._thread.shutdown()

    def _take_batch(self) -> None:
        if count := min(len(self._waiting), self.largest_batch):
            self._answer([self._waiting.popleft() for _ in range(count)])

    def _answer(self, batch: Sequence[_Request]) -> None:
        try:
            observations, carries, futures = zip(*batch, strict=True)
            given = self.policy.act_batch(observations, carries)
            answers = [(np.array(a), carry) for (a, carry), _ in zip(given, batch, strict=True)]
        except BaseException as error:  # or its caller would wait for ever
            if len(batch) == 1:
                batch[0].answer.set_exception(error)
                return
            for request in batch:  # one bad request must not fail the others
                self._answer([request])
        else:
            for future, answer in zip(futures, answers, strict=True):
                future.set_result(answer)
