"""`diagnose`."""

import os
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.table import Table

from dreamformer_cli import options
from dreamformer_cli.output import show, table
from dreamformer_schemas.diagnosis import (
    Diagnosis,
    ReplaySuccess,
    SnapshotScore,
    WorldModelDiagnosis,
)
from dreamformer_schemas.dream import Fidelity

app = typer.Typer()


@app.command()
def diagnose(
    run: options.RunOption = options.DEFAULT_RUN,
    data: options.DataOption = None,
    frames: Annotated[
        int, typer.Option(min=16, max=65_536, help="About how many frames each figure rests on.")
    ] = 4096,
    labels: Annotated[
        int, typer.Option(min=0, help="The most held-out labels to replay in the world model.")
    ] = 500,
    chains: Annotated[
        int, typer.Option(min=0, help="Also score each of the agent's snapshots on so many chains.")
    ] = 0,
    first_chain: Annotated[int, typer.Option(min=0, help="The first of those chains.")] = 500,
    device: options.DeviceOption = "auto",
    workers: options.WorkersOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show what the world model and the agent have learnt, and what they have not."""
    from dreamformer.data.selection import DataChoice
    from dreamformer.diagnostics import diagnose as diagnostics
    from dreamformer.evaluation.report import write_report

    result = diagnostics.diagnose(
        run,
        DataChoice(data or ()),
        frames=frames,
        labels=labels,
        chains=chains,
        first_chain=first_chain,
        device=device,
        workers=workers,
    )
    show(result, as_json, *_describe(result))
    if os.access(run, os.W_OK):
        write_report(run)


def _describe(result: Diagnosis) -> Iterator[RenderableType]:
    if result.world_model:
        yield from _describe_world_model(result.world_model)
    if result.replay_success:
        yield _replays(result.replay_success)
    if result.agent:
        yield _figures("The agent", result.agent)
    if result.snapshots:
        yield _successes(result.snapshots)
    yield from result.advice


def _describe_world_model(model: WorldModelDiagnosis) -> Iterator[RenderableType]:
    yield from fidelity_table(model)
    yield _figures("The latent", model.latent.model_dump(exclude_none=True))
    if model.probes:
        probes = table("Median error in the data's units", "", "Linear probe", "Constant guess")
        for name, error in model.probes.items():
            probes.add_row(name, f"{error.probe:.4f}", f"{error.constant:.4f}")
        yield probes


def fidelity_table(found: Fidelity) -> Iterator[Table]:
    title = f"PSNR of {found.horizon} frames after {found.context}, dB"
    views = table(title, "Camera", "Reconstructed", "Dreamt", "With other actions", "Last frame")
    for camera, scores in found.views.items():
        views.add_row(camera, *(f"{score:.1f}" for _, score in scores))
    if found.views:
        yield views


def _replays(found: ReplaySuccess) -> Table:
    rows = table("Replay success, by the judge", "", "Labels", "Recorded", "Dreamt", "Shuffled")
    failures = [("Real failures", found.failures)] if found.failures else []
    for name, each in [*found.tasks.items(), ("All", found), *failures]:
        rates = (f"{rate:.0%}" for rate in (each.recorded, each.dreamt, each.shuffled))
        rows.add_row(name, str(each.labels), *rates)
    return rows


def _figures(title: str, figures: dict[str, float]) -> Table:
    rows = table(title, "", "")
    for name, value in figures.items():
        rows.add_row(name.replace("_", " "), f"{value:.4g}")
    return rows


def _successes(snapshots: Sequence[SnapshotScore]) -> Table:
    rows = table("Successes, by the agent's step", "", *(f"{each.step:,}" for each in snapshots))
    figures = [each.metrics or {"average length": each.avg_seq_len or 0} for each in snapshots]
    for name in figures[0]:
        rows.add_row(name, *(f"{each[name]:.2f}" for each in figures))
    for task in sorted({task for each in snapshots for task in each.task_info}):
        counts = (each.task_info.get(task) for each in snapshots)
        rows.add_row(task, *(f"{n.success}/{n.total}" if n else "" for n in counts))
    return rows
