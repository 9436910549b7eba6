"""What a server makes of one client's messages, under either protocol."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np

from dreamformer import registry
from dreamformer.interfaces.dialect import Dialect, Payload
from dreamformer.interfaces.policy import LONGEST_TEXT, Action, Observation, Policy
from dreamformer.serving.controller import Controller
from dreamformer.serving.fields import find_fields
from dreamformer.serving.session import Session
from dreamformer.serving.wire import PROTOCOL_VERSION
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Origin
from dreamformer_schemas.parts import BenchmarkConfig, Readings
from dreamformer_schemas.serving import SERVER, PolicyCard


@dataclass(frozen=True)
class Served:
    """A policy, and all that a server needs to know of it."""

    policy: Policy[Any]
    card: PolicyCard
    spec: DataSpec
    origin: Origin = field(default_factory=Origin)
    readings: Readings = field(default_factory=dict)
    """The entries that it reads of each vector field."""
    sentence: str | None = None
    """The instruction, if it has learnt only one."""
    for_evaluation: Payload = field(default_factory=dict)
    """Added to the handshake of DreamFormer's own evaluator."""
    check: Callable[[Observation], Observation] = dict
    """Refuses a bad observation, even at a step for which the policy is not asked."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    seed: int = 0
    allow_renderer_mismatch: bool = False


class Conversation:
    def __init__(self, served: Served) -> None:
        self.served, self.dialect = served, Dialect()
        self.session = self._session(served.origin.action_repeat)

    def greet(self, hello: Payload) -> Payload:
        """A client that names its `benchmark` is spoken to in that one's dialect."""
        served, origin = self.served, self.served.origin
        dialect = dialect_of(str(hello.get("benchmark") or ""))
        drawn_by = None if served.allow_renderer_mismatch else (origin.simulator, origin.renderer)
        dialect.check(served.spec, drawn_by)
        if hello.get("convert") is False:
            dialect = Dialect()
        # That evaluator holds each action itself, and so renders only the frames that are used.
        evaluating = hello.get("evaluator") == SERVER
        raw = {"name": "actions", "dims": served.spec.action_size, "format": "raw"}
        reply = {
            "harness_version": version("dreamformer"),
            "protocol_version": PROTOCOL_VERSION,
            "model_server": SERVER,
            "capabilities": {},
            "action_spec": {"actions": raw},
            "observation_params": {"send_wrist_image": True, "send_state": bool(served.readings)},
            **served.card.model_dump(mode="json"),
            **dialect.handshake(served.policy.fields, served.readings),
            **(served.for_evaluation if evaluating else {}),
        }
        self.dialect = dialect
        self.session = self._session(1 if evaluating else origin.action_repeat)
        return reply

    def act(self, payload: Payload) -> Action:
        if _flag(payload, "reset"):
            self.session.reset(_seed(payload))
        observation, text = self._observation(payload), self._text(payload)
        action = self.session.step(observation, text, _flag(payload, "episode_restart"))
        return self.dialect.to_client(action)

    def _session(self, action_repeat: int) -> Session:
        served = self.served
        controller = Controller(served.policy, served.spec.action_size, action_repeat)
        return Session(controller, served.seed)

    def _observation(self, payload: Payload) -> Observation:
        fields, observation = self.served.card.fields, {}
        given = find_fields(self.dialect.from_client(payload), fields, self.served.renamed)
        for name, value in given.items():
            listed = isinstance(value, list) and all(isinstance(x, int | float) for x in value)
            if not (listed or isinstance(value, np.ndarray | int | float)):
                raise UserError(f"{name} is not an array of numbers.")
            kind = np.float32 if fields[name].dtype == "float32" else None
            observation[name] = np.array(value, kind)
        return self.served.check(observation)

    def _text(self, payload: Payload) -> str:
        text = payload.get("task_description", payload.get("prompt"))
        if text is None:
            text = self.session.text or self.served.sentence
        if not (isinstance(text, str) and text.strip() and len(text) <= LONGEST_TEXT):
            raise UserError(
                "Give the instruction as task_description or prompt: a text of 1 to "
                f"{LONGEST_TEXT} characters."
            )
        return text


def dialect_of(client: str) -> Dialect:
    """That of the benchmark whose name is in the one that a client gives for its own."""
    for part in registry.installed().of_kind(BenchmarkConfig.kind):
        if part.name in client.lower():
            dialect: Dialect = getattr(pkgutil.resolve_name(part.target), "dialect", Dialect())
            return dialect
    return Dialect()


def _flag(payload: Payload, key: str) -> bool:
    if not isinstance(value := payload.get(key), int | None):
        raise UserError(f"{key} must be true or false.")
    return bool(value)


def _seed(payload: Payload) -> int | None:
    if (seed := payload.get("seed")) is None or (isinstance(seed, int) and 0 <= seed < 2**63):
        return seed
    raise UserError("seed must be a whole number from 0 to 2**63 - 1.")
