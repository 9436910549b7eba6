"""All the diagnostics of one run."""

from pathlib import Path

from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.data.windows import Spans
from dreamformer.diagnostics.agent import diagnose_agent, score_snapshots
from dreamformer.diagnostics.world_model import diagnose_world_model
from dreamformer.loading import load_world_model
from dreamformer.run import Run
from dreamformer.runtime.devices import pick_device
from dreamformer.training.settings import refuse_other_data
from dreamformer_schemas.data import Subset
from dreamformer_schemas.diagnosis import Diagnosis
from dreamformer_schemas.run import StageName


def diagnose(
    path: Path | str,
    data: DataChoice | None = None,
    *,
    frames: int = 4096,
    chains: int = 0,
    first_chain: int = 500,
    device: str = "auto",
    workers: int | None = None,
) -> Diagnosis:
    """`data` names a copy of the run's data. With `chains`, the agent's snapshots are scored."""
    run, choice = Run.open(path), data or DataChoice()
    snapshots = score_snapshots(run, chains, first_chain, device, workers) if chains else ()
    first: StageName = "agent" if run.recipe.agent.model_free else "wm"
    source, record = choose_data(run.path, choice, run.trained(first).data)
    refuse_other_data(run, first, record)
    held_out = bool(Spans.of_episodes(source.index, "validation").count(2))
    subset: Subset = "validation" if held_out else "training"
    world_model, agent = None, {}
    if first == "wm":
        model = load_world_model(run, device=device)
        world_model = diagnose_world_model(model, run.recipe, source, subset, frames)
    if run.has_work("agent"):
        if (own := run.trained("agent").data).fingerprint != record.fingerprint:
            source, _ = choose_data(run.path, DataChoice(), own)
        if not Spans.of_labels(source.index, "validation")[1]:
            held_out, subset = False, "training"
        agent = diagnose_agent(run, source, subset, frames, pick_device(device))
    return Diagnosis(held_out=held_out, world_model=world_model, agent=agent, snapshots=snapshots)
