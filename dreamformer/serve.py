"""Serving a run's agent to other processes and machines."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from dreamformer.evaluation.environment import simulator_of
from dreamformer.evaluation.policies import PolicySource, is_for_agent, trained
from dreamformer.evaluation.provenance import Training
from dreamformer.interfaces.dialect import Payload
from dreamformer.interfaces.policy import Goal, Policy
from dreamformer.run import Run
from dreamformer.runtime.spelling import suggest
from dreamformer.serving.access import listen, read_key
from dreamformer.serving.conversation import Served
from dreamformer.serving.server import running
from dreamformer.serving.shared import LARGEST_BATCH
from dreamformer_schemas.base import UserError
from dreamformer_schemas.serving import ArraySpec, PolicyCard, ServeResult

SHORTEST_KEY = 16


@contextmanager
def serve(
    run_path: Path | str,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    key_file: Path | str | None = None,
    trust_network: bool = False,
    checkpoint: int | None = None,
    overrides: Sequence[str] = (),
    rename: Sequence[str] = (),
    seed: int = 0,
    batch: int | None = None,
    allow_renderer_mismatch: bool = False,
    device: str = "auto",
) -> Iterator[ServeResult]:
    """Serve from other threads until the block ends. Port 0 takes any that is free."""
    run = Run.open(run_path)
    for setting in (change.partition("=")[0].strip() for change in overrides):
        if not is_for_agent(setting, run.recipe):
            raise UserError(
                f"A server cannot change {setting}. It takes --set for agent.inference.* and "
                "language.model."
            )
    key = None if key_file is None else read_key(Path(key_file), SHORTEST_KEY)
    with listen(host, port, bool(key or trust_network)) as listener:
        with trained(run, checkpoint, device, overrides) as who, TemporaryDirectory() as scratch:
            served = _served(run, who, who.pin(Path(scratch, "weights"))())
        served = replace(
            served,
            renamed=_renamed(rename, served.policy.fields),
            seed=seed,
            allow_renderer_mismatch=allow_renderer_mismatch,
        )
        _warm_up(served)
        # On a CPU a batch gains little, and its rounding would depend on the other clients.
        batch = batch or (1 if who.device == "cpu" else LARGEST_BATCH)
        with running(served, listener, key, batch) as url:
            yield ServeResult(**dict(served.card), url=url)


def _served(run: Run, who: PolicySource, policy: Policy[Any]) -> Served:
    from dreamformer.loading.robot_policy import RobotPolicy  # imports torch

    training = Training.of(run)
    data, labels = training.agent, training.labels
    sizes, widths = data.spec.cameras | data.origin.rendered_at, data.spec.vectors
    identity = json.dumps([who.weights, who.inference, who.hash, who.device], sort_keys=True)
    card = PolicyCard(
        fields={
            name: ArraySpec(shape=(*sizes[name], 3), dtype="uint8")
            if name in sizes
            else ArraySpec(shape=(widths[name],), dtype="float32")
            for name in policy.fields
        },
        actions=data.spec.dimensions,
        step_rate=data.frame_rate and data.frame_rate * data.origin.action_repeat,
        weights=str(who.weights),
        fingerprint=hashlib.sha256(identity.encode()).hexdigest()[:16],
        training_step=who.training_step,
        keeps_history=policy.keeps_history,
    )
    stated = run.recipe.tokenizer.readings(data.spec) if hasattr(run.recipe, "tokenizer") else {}
    read = [name for name in policy.fields if name in widths]
    return Served(
        policy,
        card,
        data.spec,
        data.origin,
        readings={name: stated.get(name, tuple(range(widths[name]))) for name in read},
        sentence=labels[0] if len(labels) == 1 else None,
        check=RobotPolicy(policy, data.spec, None).checked,
        for_evaluation=_for_evaluation(run, training),
    )


def _for_evaluation(run: Run, training: Training) -> Payload:
    """It holds no path of this machine, and no picture of a real robot's surroundings."""
    references = training.references if simulator_of(run) else {}
    return {
        "provenance": training.provenance(run.recipe.eval).model_dump(mode="json"),
        "references": {
            name: path.read_bytes() for name, path in references.items() if path.exists()
        },
    }


def _renamed(pairs: Sequence[str], fields: Sequence[str]) -> dict[str, str]:
    renamed = {}
    for key, _, name in (pair.rpartition("=") for pair in pairs):
        if not key or name not in fields:
            raise UserError(
                f"Write --rename KEY=FIELD, for one of the policy's fields. {suggest(name, fields)}"
            )
        renamed[name] = key
    return renamed


def _warm_up(served: Served) -> None:
    """The first step is slow, and a policy that cannot act should fail before a robot waits."""
    policy = served.policy
    blank = {name: np.zeros(field.shape, field.dtype) for name, field in served.card.fields.items()}
    # A sentence that was never embedded before, so that the language model has to be loaded.
    policy.act(blank, policy.instruct(Goal(f"wait {time.time_ns()}"), policy.start(0)))
