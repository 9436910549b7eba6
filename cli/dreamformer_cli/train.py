"""`train wm` and `train agent`."""

import os
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from dreamformer.runtime.figures import duration, memory_in_words, rate_in_words
from dreamformer_cli import options
from dreamformer_cli.output import show
from dreamformer_schemas.run import StageName, StageSummary
from dreamformer_schemas.watching import PREVIEW_SHARE, DryRun

app = typer.Typer(no_args_is_help=True, help="Train one stage of a run, or resume it.")

StepsOption = Annotated[
    int | None, typer.Option("--steps", min=1, help="Train until this many updates are done.")
]
MinutesOption = Annotated[
    float | None, typer.Option("--minutes", min=0, help="Train until this much time is spent.")
]
WorldModelOption = Annotated[
    Path | None,
    typer.Option(metavar="RUN", help="Begin a new run with this run's world model and recipe."),
]
PreviewsOption = Annotated[
    float,
    typer.Option(
        metavar="SHARE",
        min=0,
        max=1,
        help="The share of its time that a world model may add, to save dreams and replay success.",
    ),
]
DryRunOption = Annotated[
    bool,
    typer.Option(
        "--dry-run", help="Time a few updates, say what the stage will need, and save nothing."
    ),
]
STAGES: dict[StageName, str] = {
    "wm": "Learn the world model from play. A new run with no --data collects desk play first.",
    "agent": "Train the policy inside the run's world model. A model-free recipe needs none.",
}


def describe(summary: StageSummary) -> str:
    phases = ", ".join(f"{name} {phase.updates:,}" for name, phase in summary.phases.items())
    return (
        f"{Path(summary.run, summary.stage)}: {summary.parameters:,} parameters, "
        f"{summary.step:,} updates{f' ({phases})' * (len(summary.phases) > 1)} "
        f"in {summary.seconds / 60:.1f} minutes"
        f"{f' on {summary.device} in {summary.precision}' * bool(summary.device)}, "
        f"loss {summary.metrics.get('loss', float('nan')):.4g}"
        f"{'; cut short by the clock' * summary.cut_short}"
    )


def describe_dry_run(found: DryRun) -> str:
    place = Path(found.run, found.stage)
    if not found.phases:
        return f"{place} has finished, at step {found.step:,}. Nothing was changed."
    several = f", as {found.processes} processes" * (found.processes > 1)
    lines = [f"{place}: {found.parameters:,} parameters on {found.device} in {found.precision}"]
    lines[0] += several + f", from step {found.step:,}" * bool(found.step)
    lines.append(f"Time: about {duration(found.total_seconds)}")
    lines += [f"  {name}: {duration(seconds)}" for name, seconds in found.seconds.items()]
    lines.append(f"Updates: {sum(phase.updates for phase in found.phases):,}")
    lines += [
        f"  {phase.name}: {phase.updates:,}, at {rate_in_words(1 / phase.seconds_per_update)}"
        for phase in found.phases
    ]
    if found.cut_short:
        lines.append(f"  The clock ({found.stage}.minutes) will cut it short. See --steps.")
    lines.append(f"Memory: about {memory_in_words(found.peak_memory)}, for each process")
    lines.append(f"Disk: up to {decimal(found.total_disk)}, of {decimal(found.free_disk)} free")
    lines += [f"  {name}: {decimal(size)}" for name, size in found.disk.items()]
    if found.total_disk > found.free_disk:
        lines.append("  That will not fit. Free some space, or use a --run on another disk.")
    return "\n".join([*lines, "This was a dry run, and nothing was saved."])


def _add_command(stage: StageName, description: str) -> None:
    @app.command(stage, help=description)
    def command(
        run: options.RunOption = options.DEFAULT_RUN,
        recipe: options.RecipeOption = None,
        overrides: options.SetOption = None,
        data: options.DataOption = None,
        split: options.SplitOption = None,
        infer_episodes: options.InferEpisodesOption = False,
        stated_scenes: options.StatedScenesOption = None,
        actions: options.ActionsOption = None,
        sensors: options.SensorsOption = None,
        trust_actions: options.TrustActionsOption = False,
        world_model: WorldModelOption = None,
        steps: StepsOption = None,
        minutes: MinutesOption = None,
        seed: options.SeedOption = None,
        loggers: options.LoggerOption = None,
        device: options.DeviceOption = "auto",
        workers: options.WorkersOption = None,
        previews: PreviewsOption = PREVIEW_SHARE,
        dry: DryRunOption = False,
        as_json: options.JsonOption = False,
    ) -> None:
        from dreamformer.data.selection import DataChoice
        from dreamformer.training.dry_run import dry_run
        from dreamformer.training.settings import RecipeChoice
        from dreamformer.training.stages import train

        result = (dry_run if dry else train)(
            stage,
            run,
            RecipeChoice(recipe, overrides or (), steps, minutes, seed, loggers or ()),
            DataChoice(
                data or (),
                split,
                infer_episodes,
                stated_scenes,
                actions=actions,
                sensors=sensors or (),
                trust_actions=trust_actions,
            ),
            device=device,
            workers=workers,
            world_model=world_model,
            previews=previews,
        )
        if int(os.environ.get("WORLD_SIZE", 1)) == 1 or os.environ["RANK"] == "0":
            text = describe_dry_run(result) if isinstance(result, DryRun) else describe(result)
            show(result, as_json, text)


for name, text in STAGES.items():
    _add_command(name, text)
