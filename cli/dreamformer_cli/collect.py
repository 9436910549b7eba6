"""`dreamformer data collect`."""

from pathlib import Path
from typing import Annotated

import typer

from dreamformer.data.splits import find_split
from dreamformer.recipes import DEFAULT_RECIPE, load_recipe
from dreamformer_cli.options import (
    JsonOption,
    RecipeOption,
    SeedOption,
    SetOption,
    SimRootOption,
    SplitOption,
    WorkersOption,
)
from dreamformer_cli.output import show
from dreamformer_schemas.base import UserError

app = typer.Typer()


@app.command()
def collect(
    out: Annotated[Path, typer.Option(help="The store to make, or to finish.")] = Path("data/play"),
    recipe: RecipeOption = None,
    overrides: SetOption = None,
    sim: Annotated[
        str | None, typer.Option(metavar="desk|calvin", help="By default the recipe's simulator.")
    ] = None,
    sim_root: SimRootOption = None,
    renderer: Annotated[
        str | None, typer.Option(metavar="egl|tiny", help="By default the simulator's first.")
    ] = None,
    split: SplitOption = None,
    scenes: Annotated[
        str | None, typer.Option(metavar="LETTERS", help="Instead of --split; by default ABC.")
    ] = None,
    frames: Annotated[
        int | None, typer.Option(min=1, help="Training frames; by default the recipe's.")
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="Record this run's own attempts, in place of the script."),
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, show_default="200", help="With --policy: how many.")
    ] = None,
    seed: SeedOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record scripted play with labels, and a validation part. Run it again to resume."""
    from dreamformer.data.collect import collect as collect_play
    from dreamformer.data.info import data_info

    if policy:
        from dreamformer.evaluation.attempts import collect_attempts

        if recipe or split or scenes or frames:
            raise UserError("With --policy the run says what is recorded, and --episodes how much.")
        collect_attempts(
            policy,
            out,
            episodes=episodes,
            simulator=sim,
            sim_root=sim_root,
            renderer=renderer,
            overrides=overrides or (),
            seed=seed,
            workers=workers,
        )
    elif episodes:
        raise UserError("--episodes goes with --policy. For scripted play, give --frames.")
    else:
        if split is not None and scenes is not None:
            raise UserError("--split and --scenes both name the scenes. Give one of them.")
        given = {"simulator": sim, "frames": frames, "seed": seed}
        changes = [f"collect.{key}={value}" for key, value in given.items() if value is not None]
        settings = load_recipe(recipe or DEFAULT_RECIPE, [*(overrides or ()), *changes]).collect
        if split is not None:
            scenes = find_split(split, settings.simulator).training_scenes
        collect_play(settings, scenes, out, renderer=renderer, sim_root=sim_root, workers=workers)
    result = data_info(out, check_frames=False)
    lines = [
        f"{name.capitalize()}: {part.frames:,} frames of scenes {''.join(part.scenes)}, with "
        f"{part.labels:,} labels of {len(part.tasks)} tasks on {part.labelled_share:.0%} of them."
        for name, part in result.subsets.items()
    ]
    show(result, as_json, str(out), *lines)
