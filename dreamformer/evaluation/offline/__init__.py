"""The verdict for a run with no simulator: its policy and world model on held-out recordings."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.dreaming.fidelity import fidelity
from dreamformer.evaluation.offline import verdict
from dreamformer.evaluation.offline.actions import held_out_labels, trace_labels
from dreamformer.evaluation.offline.plot import plot_actions
from dreamformer.evaluation.policies import is_for_agent, trained
from dreamformer.evaluation.saved import OFFLINE, PLOT
from dreamformer.loading import load_world_model
from dreamformer.run import Run
from dreamformer.runtime.files import write_json
from dreamformer.training.settings import refuse_other_data
from dreamformer_schemas.base import UserError
from dreamformer_schemas.offline import OfflineResult

CLIPS = 64


def evaluate_offline(
    run_path: Path | str,
    data: DataChoice | None = None,
    *,
    checkpoint: int | None = None,
    overrides: Sequence[str] = (),
    seed: int | None = None,
    device: str = "auto",
) -> OfflineResult:
    """Score the agent on the held-out labels of its data, of which `data` may name a copy."""
    run = Run.open(run_path)
    for key in (change.partition("=")[0].strip() for change in overrides):
        if not is_for_agent(key, run.recipe):
            raise UserError(f"An offline evaluation takes --set for agent.inference.*, not {key}.")
    manifest, seed = run.trained("agent"), run.recipe.eval.seed if seed is None else seed
    source, record = choose_data(run.path, data or DataChoice(), manifest.data)
    refuse_other_data(run, "agent", record)
    if not (labels := held_out_labels(source.index)):
        raise UserError(
            "The run's data has no held-out episode with a sentence, and on training frames any "
            "policy looks good. Hold some episodes out when you import or write the data, and "
            "train again."
        )
    with trained(run, checkpoint, device, overrides) as who, TemporaryDirectory() as scratch:
        policy = who.pin(Path(scratch, "weights"))()
    traces = trace_labels(policy, source, labels, manifest.scaling, seed)
    frames, names = sum(int(each.scored.sum()) for each in traces), record.spec.action_names
    own, last, constant = (
        dict(
            zip(
                names,
                np.sum([each.errors(guess) for each in traces], 0) / max(1, frames),
                strict=True,
            )
        )
        for guess in ("policy", "last", "constant")
    )
    relative, interval = verdict.relative_error(traces)
    said, dreams = list(verdict.of_policy(relative, interval, own, last)), None
    if manifest.world_model:
        model = load_world_model(run, device=device, weights=run.agent_world_model)
        dreams = fidelity(model, run.recipe, source, "validation", CLIPS)
        said += verdict.of_world_model(dreams)
    identity = {"weights": who.weights, "inference": who.inference, "seed": seed}
    key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
    folder = run.path / "eval" / f"offline_step{who.training_step}_{key}"
    folder.mkdir(parents=True, exist_ok=True)
    plot_actions(traces, names, source.frame_rate, folder / PLOT)
    result = OfflineResult(
        **identity,
        training_step=who.training_step,
        data=record.fingerprint,
        labels=len(labels),
        frames=frames,
        action_error=own,
        baseline_error=last,
        constant_error=constant,
        relative_error=relative,
        relative_error_interval=interval,
        world_model=dreams,
        verdict=tuple(said),
        limits=verdict.LIMITS,
        plot=str((folder / PLOT).relative_to(run.path)),
    )
    write_json(folder / OFFLINE, result)
    return result
