"""`quickstart`."""

import typer

from dreamformer.run import REPORT
from dreamformer_cli import options
from dreamformer_cli.evaluate import describe
from dreamformer_cli.output import show
from dreamformer_cli.verdicts import describe_offline
from dreamformer_schemas.offline import OfflineResult

app = typer.Typer()


@app.command()
def quickstart(
    run: options.RunOption = options.DEFAULT_RUN,
    recipe: options.RecipeOption = None,
    overrides: options.SetOption = None,
    data: options.DataOption = None,
    split: options.SplitOption = None,
    infer_episodes: options.InferEpisodesOption = False,
    stated_scenes: options.StatedScenesOption = None,
    seed: options.SeedOption = None,
    loggers: options.LoggerOption = None,
    device: options.DeviceOption = "auto",
    workers: options.WorkersOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Collect play on the desk, train both stages, evaluate, and write the report."""
    from dreamformer import quickstart as pipeline
    from dreamformer.data.selection import DataChoice
    from dreamformer.training.settings import RecipeChoice

    result = pipeline.quickstart(
        run,
        RecipeChoice(recipe, overrides or (), seed=seed, loggers=loggers or ()),
        DataChoice(data or (), split, infer_episodes, stated_scenes),
        device=device,
        workers=workers,
    )
    lines = describe_offline(result, run) if isinstance(result, OfflineResult) else describe(result)
    show(result, as_json, *lines, f"Videos, dreams and curves: {run / REPORT}")
