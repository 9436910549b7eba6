"""All the diagnostics of one run."""

import os
from pathlib import Path
from typing import Any

from dreamformer import registry
from dreamformer.data.layout import failures_in
from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.data.windows import Spans
from dreamformer.diagnostics.advice import advise
from dreamformer.diagnostics.agent import diagnose_agent, score_snapshots
from dreamformer.diagnostics.world_model import diagnose_world_model
from dreamformer.dreaming.replay import Replayer, rates, replay_success
from dreamformer.dreaming.starts import spread_labels
from dreamformer.evaluation.saved import DIAGNOSIS
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.loading import load_world_model
from dreamformer.run import NOUNS, Run
from dreamformer.runtime.devices import pick_device
from dreamformer.runtime.files import write_json
from dreamformer.runtime.weights import step_of
from dreamformer.training.judging import fitted_judge
from dreamformer.training.settings import refuse_other_data
from dreamformer_schemas.data import Subset
from dreamformer_schemas.diagnosis import Diagnosis, ReplaySuccess


def diagnose(
    path: Path | str,
    data: DataChoice | None = None,
    *,
    frames: int = 4096,
    labels: int = 500,
    chains: int = 0,
    first_chain: int = 500,
    device: str = "auto",
    workers: int | None = None,
) -> Diagnosis:
    """`data` names a copy of the run's data. With `chains`, the agent's snapshots are scored."""
    run, choice = Run.open(path), data or DataChoice()
    snapshots = score_snapshots(run, chains, first_chain, device, workers) if chains else ()
    first = run.recipe.stages[0]
    source, record = choose_data(run.path, choice, run.trained(first).data)
    refuse_other_data(run, first, record)
    held_out = bool(Spans.of_episodes(source.index, "validation").count(2))
    subset: Subset = "validation" if held_out else "training"
    world_model, replay, agent = None, None, {}
    if first == "wm":
        model = load_world_model(run, device=device)
        world_model = diagnose_world_model(model, run.recipe, source, subset, frames)
        replay = _replay(run, model, source, subset, labels)
    if run.has_work("agent"):
        if (own := run.trained("agent").data).fingerprint != record.fingerprint:
            source, _ = choose_data(run.path, DataChoice(), own)
        if not Spans.of_labels(source.index, "validation")[1]:
            held_out, subset = False, "training"
        agent = diagnose_agent(run, source, subset, frames, pick_device(device))
    result = Diagnosis(
        steps={stage: step_of(run.weights(stage)) for stage in NOUNS if run.has_work(stage)},
        held_out=held_out,
        world_model=world_model,
        replay_success=replay,
        agent=agent,
        snapshots=snapshots,
        advice=advise(held_out, world_model, replay, agent),
    )
    if os.access(run.path, os.W_OK):  # another person's run can be diagnosed too
        write_json(run.path / DIAGNOSIS, result)
    return result


def _replay(
    run: Run, model: WorldModel[Any], data: DataSource, subset: Subset, count: int
) -> ReplaySuccess | None:
    labels = spread_labels(data.index, subset, count)
    if not (labels and spread_labels(data.index, "training", 1)):
        return None
    language = registry.build(run.recipe.language)
    replayer = Replayer(model, run.recipe, fitted_judge(run, model, data, language), language)
    failed = failures_in(data.index, subset)[:count]
    failures = rates(replayer.outcomes(data, failed)) if failed else None
    return replay_success(replayer.outcomes(data, labels), labels, failures)
