"""`train wm` and `train agent`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from dreamformer_cli import options
from dreamformer_cli.output import show
from dreamformer_schemas.run import StageName, StageSummary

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
        as_json: options.JsonOption = False,
    ) -> None:
        from dreamformer.data.selection import DataChoice
        from dreamformer.training.settings import RecipeChoice
        from dreamformer.training.stages import train

        summary = train(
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
        )
        if int(os.environ.get("WORLD_SIZE", 1)) == 1 or os.environ["RANK"] == "0":
            show(summary, as_json, describe(summary))


for name, text in STAGES.items():
    _add_command(name, text)
