from collections.abc import Mapping
from typing import Any

import numpy as np

from dreamformer.interfaces.policy import Action, Observation
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import Readings

Payload = dict[str, Any]


class Dialect:
    """How other programs word a benchmark's observations and actions. This one converts nothing.

    Its clients and servers are vla-eval's, whose units differ from one benchmark to the next.
    """

    def for_model(self, observation: Observation) -> Payload:
        """As a model that was written for the benchmark's own evaluator takes it."""
        return dict(observation)

    def check(self, spec: DataSpec, drawn_by: tuple[str | None, str | None] | None) -> None:
        """Refuse a run that would score too low in the benchmark's own simulator.

        `drawn_by` has the simulator and the renderer of its pictures, unless those do not matter.
        """

    def handshake(self, fields: tuple[str, ...], readings: Readings) -> Payload:
        """What a client is told to send. Refuses a policy that reads what it cannot send."""
        return {}

    def from_client(self, payload: Payload) -> Payload:
        return payload

    def to_client(self, action: Action) -> Action:
        return action

    def wanted(self, sensors: tuple[str, ...], params: Mapping[str, Any]) -> tuple[str, ...]:
        """The fields that a server with these `observation_params` is sent."""
        return sensors

    def to_server(self, observation: Observation) -> Payload:
        payload: Payload = {"images": {k: x for k, x in observation.items() if x.ndim == 3}}
        if vectors := [x for x in observation.values() if x.ndim == 1]:
            payload["states"] = np.concatenate(vectors)
        return payload

    def from_server(self, action: Action) -> Action:
        return action
