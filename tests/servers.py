"""Servers for tests, on free loopback ports."""

import threading
from contextlib import contextmanager

import numpy as np
from websockets.sync.server import serve

from dreamformer.interfaces.policy import Policy
from dreamformer.serving.access import listen
from dreamformer.serving.conversation import Served
from dreamformer.serving.server import running
from dreamformer_schemas.base import UserError
from dreamformer_schemas.serving import ArraySpec, PolicyCard


class Echo(Policy):
    """Its action is its seed, its steps, its instructions and its first reading, and then zeros."""

    def __init__(self, spec):
        self.fields, self.size = (*spec.cameras, *spec.sensors), spec.action_size

    def start(self, seed):
        return seed % 1000, 0, 0

    def instruct(self, goal, carry):
        return carry[0], carry[1], carry[2] + 1

    def act(self, observation, carry):
        self.seen = observation
        if not np.isfinite(reading := observation[self.fields[-1]][0]):
            raise UserError("A reading is not finite.")
        action = np.float32([*carry, reading, *[0] * (self.size - 4)])
        return action, (carry[0], carry[1] + 1, carry[2])


def ours(policy, spec, key=None, **served):
    """A context manager that gives the URL."""
    fields = {k: ArraySpec(shape=(*size, 3), dtype="uint8") for k, size in spec.cameras.items()}
    fields |= {k: ArraySpec(shape=(width,), dtype="float32") for k, width in spec.vectors.items()}
    card = PolicyCard(
        fields={name: fields[name] for name in policy.fields},
        actions=spec.dimensions,
        step_rate=30,
        weights="0123456789",
        fingerprint="print",
        training_step=1,
        keeps_history=False,
    )
    return running(Served(policy, card, spec, **served), listen("127.0.0.1", 0, False), key)


@contextmanager
def theirs(handler):
    """Another maker's server. It gives the URL."""
    with serve(handler, "127.0.0.1", 0, close_timeout=0) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
