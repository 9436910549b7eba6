"""The verdict for a run with no simulator: its policy and world model on held-out recordings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dreamformer.data.selection import DataChoice
from dreamformer.dreaming.fidelity import fidelity
from dreamformer.evaluation.held_out import NONE_HELD_OUT, held_out
from dreamformer.evaluation.offline import verdict
from dreamformer.evaluation.offline.actions import held_out_labels, trace_labels
from dreamformer.evaluation.offline.plot import plot_actions
from dreamformer.evaluation.saved import OFFLINE, PLOT
from dreamformer.interfaces.algorithm import AgentSetup
from dreamformer.loading.robot_policy import RobotPolicy
from dreamformer.runtime.files import write_json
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
    test = held_out(run_path, data, checkpoint, overrides, seed, device)
    source, manifest = test.data, test.run.trained("agent")
    if not (labels := held_out_labels(source.index)):
        raise UserError(NONE_HELD_OUT)
    policy = RobotPolicy(test.agent.policy(), manifest.data.spec, manifest.scaling)
    traces = trace_labels(policy, source, labels, manifest.scaling, test.seed)
    frames, names = sum(int(each.scored.sum()) for each in traces), source.index.spec.action_names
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
    if isinstance(setup := test.agent.setup, AgentSetup):
        dreams = fidelity(setup.world_model, setup.recipe, source, "validation", CLIPS)
        said += verdict.of_world_model(dreams)
    folder = test.folder("offline")
    plot_actions(traces, names, source.frame_rate, folder / PLOT)
    result = OfflineResult(
        **test.identity,
        data=source.fingerprint(),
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
        plot=str((folder / PLOT).relative_to(test.run.path)),
    )
    write_json(folder / OFFLINE, result)
    return result
