"""The one policy (section IV-E): see, draw a plan now and then, and work through chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer.interfaces.tokenizer import Latent, Views
from dreamformer.nn.noise import JoinedNoise, Noise
from dreamformer.serving.observations import as_views
from dreamformer_plugins.actor.actor import Actor
from dreamformer_plugins.actor.config import InferenceSettings
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec


@dataclass(frozen=True)
class Past:
    """One real step, without batch or time axes."""

    code: Tensor
    z: Tensor
    action: Tensor


@dataclass(frozen=True)
class Carry:
    noise: Noise
    history: tuple[Past, ...] = ()
    sentence: Tensor | None = None  # (1, language width)
    origin: Tensor | None = None  # (1, 1, ..): the latent at which it was given
    condition: Tensor | None = None  # (1, condition): the goal and the plan
    projected: Tensor | None = None  # the same, as the actor takes them
    plan_age: int = 0  # steps
    memory: Tensor | None = None  # of a recurrent actor
    queue: tuple[Tensor, ...] = ()  # what is left of the last chunk
    latest: tuple[Tensor, Tensor] | None = None  # the code and z of the last frame that it saw


class Observer(ABC):
    """From what the robot sees to the actor's states."""

    spec: DataSpec
    fields: tuple[str, ...]
    context: int = 0
    """The earlier steps whose actions it needs."""
    frames: int = 0
    """How many of those it needs to have seen."""

    @abstractmethod
    def encode(self, views: Views, noise: Noise) -> Latent:
        """Of one frame for each row."""

    @abstractmethod
    def states(self, now: Latent, histories: Sequence[tuple[Past, ...]]) -> Tensor:
        """(B, 1, state)"""


Plan = Callable[[Latent, Carry, int], Tensor]  # one row's frame and carry -> so many actions


@dataclass(eq=False)
class ActorPolicy(Policy[Carry]):
    actor: Actor
    observer: Observer
    language: LanguageEncoder
    settings: InferenceSettings
    keeps_history: bool = False
    draws_switches: bool = False
    plan: Plan | None = None  # in the place of the head's own choice

    def __post_init__(self) -> None:
        self.fields, self.device = self.observer.fields, self.actor.switches.device
        self.executed = min(self.settings.execute or self.actor.chunk, self.actor.chunk)

    def start(self, seed: int) -> Carry:
        return Carry(Noise(seed))

    def instruct(self, goal: Goal, carry: Carry) -> Carry:
        sentence = self.understand([goal.text])
        return Carry(carry.noise, carry.history if self.keeps_history else (), sentence)

    def understand(self, texts: Sequence[str]) -> Tensor:
        """(texts, language width)"""
        sentences, known = self.language.embed(texts).to(self.device), self.actor.known_tasks
        if not (known and self.settings.nearest_task):
            return sentences
        with torch.no_grad():
            return known.nearest(sentences, self.actor.language_goal)

    def looks(self, carry: Carry) -> bool:
        frames = self.observer.frames
        # An instruction can end at any step, and a history that outlives it has to be whole.
        return len(carry.queue) <= frames or bool(frames and self.keeps_history)

    def act(self, observation: Observation, carry: Carry) -> tuple[Action, Carry]:
        return self.act_batch([observation], [carry])[0]

    @torch.inference_mode()
    def act_batch(
        self, observations: Sequence[Observation], carries: Sequence[Carry]
    ) -> list[tuple[Action, Carry]]:
        carries = list(carries)
        if looking := [row for row, carry in enumerate(carries) if self.looks(carry)]:
            seen = [observations[row] for row in looking]
            views = as_views(seen, self.fields, self.observer.spec, self.device)
            looked = self._look(views, [carries[row] for row in looking])
            for row, carry in zip(looking, looked, strict=True):
                carries[row] = carry
        actions = torch.stack([carry.queue[0] for carry in carries]).cpu().numpy()
        return list(zip(actions, map(self._advanced, carries), strict=True))

    def choose(self, features: Tensor, views: Views, noise: Noise) -> Tensor:
        """(B, 1, width) -> the actions to carry out, (B, executed, A)"""
        actor = self.actor
        chunks = actor.head.sample(features, noise, greedy=not self.settings.sample_actions)
        actions = actor.from_head(chunks, views)[:, 0, : self.executed].clamp(-1, 1)
        return actor.round_switches(actions, noise if self.draws_switches else None)

    def _look(self, views: Views, carries: list[Carry]) -> list[Carry]:
        """Each carry with this frame as its latest, and with something in its queue."""
        now = self.observer.encode(views, self._noise(carries))
        if rows := [row for row, carry in enumerate(carries) if not carry.queue]:
            theirs = {name: view[rows] for name, view in views.items()}
            filled = self._fill(_rows(now, rows), theirs, [carries[row] for row in rows])
            for row, carry in zip(rows, filled, strict=True):
                carries[row] = carry
        return [replace(c, latest=(now.code[r, 0], now.z[r, 0])) for r, c in enumerate(carries)]

    def _advanced(self, carry: Carry) -> Carry:
        history = carry.history
        if context := self.observer.context:
            assert carry.latest
            history = (*history, Past(*carry.latest, carry.queue[0]))[-context:]
        return replace(carry, history=history, queue=carry.queue[1:], plan_age=carry.plan_age + 1)

    def _fill(self, now: Latent, views: Views, carries: Sequence[Carry]) -> list[Carry]:
        states = self.observer.states(now, [carry.history for carry in carries])
        carries = [self._planned(*pair) for pair in zip(states.split(1), carries, strict=True)]
        if self.plan:
            pairs = zip(carries, now.z.split(1), strict=True)
            carries = [replace(c, origin=z) if c.origin is None else c for c, z in pairs]
            chunks = (self.plan(_rows(now, [r]), c, self.executed) for r, c in enumerate(carries))
            return [
                replace(c, queue=tuple(chunk)) for c, chunk in zip(carries, chunks, strict=True)
            ]
        projected = torch.cat([c.projected for c in carries if c.projected is not None])
        features, memory = self.actor.features(states, projected, _joined_memory(carries))
        memories = [None] * len(carries) if memory is None else memory.split(1, dim=1)
        rows = zip(
            carries, self.choose(features, views, self._noise(carries)), memories, strict=True
        )
        return [replace(carry, queue=tuple(chunk), memory=own) for carry, chunk, own in rows]

    def _planned(self, state: Tensor, carry: Carry) -> Carry:
        if carry.sentence is None:
            raise UserError("The policy has no instruction. Call `instruct` before `act`.")
        if carry.projected is not None and carry.plan_age < self.settings.replan_every:
            return carry
        actor = self.actor
        code, goal = actor.codes(state)[:, 0], actor.language_goal(carry.sentence)
        condition = actor.proposed(code, goal, self._noise([carry]))
        projected = actor.project(condition)
        return replace(carry, condition=condition, projected=projected, plan_age=0, memory=None)

    def _noise(self, carries: Sequence[Carry]) -> Noise:
        return JoinedNoise([carry.noise for carry in carries], self.device)


def _rows(latent: Latent, rows: list[int]) -> Latent:
    return Latent(latent.code[rows], latent.z[rows])


def _joined_memory(carries: Sequence[Carry]) -> Tensor | None:
    some = next((carry.memory for carry in carries if carry.memory is not None), None)
    if some is None:
        return None
    blank = torch.zeros_like(some)
    return torch.cat([blank if c.memory is None else c.memory for c in carries], dim=1)
