"""A run's agent beside the held-out part of its data: what evaluations with no simulator share."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.evaluation.policies import is_for_agent, trained
from dreamformer.interfaces.algorithm import AgentAlgorithm
from dreamformer.interfaces.data_source import DataSource
from dreamformer.loading import load_agent
from dreamformer.recipes import override
from dreamformer.run import Run
from dreamformer.training.settings import refuse_other_data
from dreamformer_schemas.base import UserError

NONE_HELD_OUT = (
    "The run's data has no held-out episode with a sentence, and on training frames any policy "
    "looks good. Hold some episodes out when you import or write the data, and train again."
)


@dataclass(frozen=True)
class HeldOut:
    run: Run
    data: DataSource
    agent: AgentAlgorithm
    seed: int
    identity: dict[str, Any]
    """The `weights`, `training_step`, `inference` and `seed` of a result."""

    def folder(self, kind: str, *settings: object) -> Path:
        """Results share one only if they share their identity and these settings."""
        key = hashlib.sha256(json.dumps([self.identity, settings], sort_keys=True).encode())
        name = f"{kind}_step{self.identity['training_step']}_{key.hexdigest()[:10]}"
        (folder := self.run.path / "eval" / name).mkdir(parents=True, exist_ok=True)
        return folder


def held_out(
    run_path: Path | str,
    data: DataChoice | None,
    checkpoint: int | None,
    overrides: Sequence[str],
    seed: int | None,
    device: str,
    settable: tuple[str, ...] = (),
) -> HeldOut:
    """`data` may name a copy of the run's. `--set` may change inference, and `settable`."""
    run = Run.open(run_path)
    for key in (change.partition("=")[0].strip() for change in overrides):
        if not (is_for_agent(key, run.recipe) or key.startswith(settable)):
            allowed = ", ".join(["agent.inference.*", *settable])
            raise UserError(f"This evaluation cannot change {key}. It takes --set for {allowed}.")
    source, record = choose_data(run.path, data or DataChoice(), run.trained("agent").data)
    refuse_other_data(run, "agent", record)
    with trained(run, checkpoint, device, overrides) as who, TemporaryDirectory() as scratch:
        who.pin(weights := Path(scratch, "weights"))
        agent = load_agent(run, device=device, weights=weights, overrides=overrides)
    run = replace(run, recipe=override(run.recipe, overrides))
    seed = run.recipe.eval.seed if seed is None else seed
    identity = {"weights": who.weights, "training_step": who.training_step}
    return HeldOut(run, source, agent, seed, identity | {"inference": who.inference, "seed": seed})
