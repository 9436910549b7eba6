"""`data import` and `data info`, beside `data collect`."""

from pathlib import Path
from typing import Annotated

import typer

from dreamformer.runtime.progress import console
from dreamformer_cli import collect, options
from dreamformer_cli.data_tables import findings, summary, tasks
from dreamformer_cli.options import InferEpisodesOption, JsonOption, WorkersOption
from dreamformer_cli.output import show

SOURCES = "A store, CALVIN's zip or folder, a LeRobot folder, or hf://datasets/OWNER/NAME."

ActionFieldOption = Annotated[
    list[str] | None,
    typer.Option(
        "--action-field",
        metavar="COLUMN",
        help="The column of a LeRobot set that holds the action. Repeat it to join several.",
    ),
]

app = typer.Typer(no_args_is_help=True, help="Make, convert and check data.")
app.add_typer(collect.app)


@app.command("import")
def import_(
    source: Annotated[str, typer.Argument(help=SOURCES)],
    out: Annotated[Path, typer.Option("--out", help="A new or empty folder for the store.")],
    resize: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIZE", help="64 or 64x96 for every camera, CAMERA=64 for one. Repeatable."
        ),
    ] = None,
    longest_side: Annotated[
        int | None,
        typer.Option(min=1, help="Shrink larger pictures to this, and keep their shape."),
    ] = None,
    cameras: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Keep only these cameras.")
    ] = None,
    fields: Annotated[
        list[str] | None, typer.Option(metavar="NAMES|none", help="Keep only these vector fields.")
    ] = None,
    labelled_only: Annotated[
        bool, typer.Option("--labelled-only", help="Keep only the frames that a label covers.")
    ] = False,
    scenes: Annotated[
        str | None,
        typer.Option(metavar="LETTERS", help="Keep only these scenes' training episodes."),
    ] = None,
    episodes: Annotated[
        str | None,
        typer.Option(
            metavar="COUNT|RANGES",
            help="5: the first five training and validation episodes. 0-3,7: those numbers.",
        ),
    ] = None,
    assume_scenes: Annotated[
        str | None,
        typer.Option(
            metavar="LETTER",
            help="The scene of training frames whose scene the data does not give.",
        ),
    ] = None,
    actions: options.ActionsOption = None,
    sensors: options.SensorsOption = None,
    trust_actions: options.TrustActionsOption = False,
    frame_rate: Annotated[
        float | None, typer.Option(help="Frames a second, where the data misstates them.")
    ] = None,
    action_field: ActionFieldOption = None,
    validation: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            show_default="its own split, or 0.1",
            help="The share of a LeRobot set's episodes to hold out.",
        ),
    ] = None,
    infer_episodes: InferEpisodesOption = False,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a data set into a store, which trains faster. Run it again to resume."""
    from dreamformer.data.importing import import_data
    from dreamformer.data.info import data_info

    import_data(
        source,
        out,
        resize=resize or (),
        longest_side=longest_side,
        cameras=cameras or (),
        fields=fields or (),
        labelled_only=labelled_only,
        actions=actions,
        sensors=sensors or (),
        trust_actions=trust_actions,
        frame_rate=frame_rate,
        action_field=action_field or (),
        validation=validation,
        scenes=scenes,
        episodes=episodes,
        assume_scenes=assume_scenes,
        infer_episodes=infer_episodes,
        workers=workers,
    )
    result = data_info(out, check_frames=False)
    show(result, as_json, *summary(result), *findings(result))


@app.command()
def info(
    path: Annotated[str, typer.Argument(help=SOURCES)],
    quick: Annotated[
        bool, typer.Option("--quick", help="Check the index and the files' presence only.")
    ] = False,
    action_field: ActionFieldOption = None,
    infer_episodes: InferEpisodesOption = False,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check every frame of a data set, and print its figures. A fault makes it exit with 1."""
    from dreamformer.data.info import data_info

    result = data_info(
        path,
        infer_episodes=infer_episodes,
        action_field=action_field or (),
        check_frames=not quick,
        workers=workers,
    )
    show(result, as_json, *summary(result), *tasks(result), *findings(result))
    faults = [finding for finding in result.findings if finding.severity == "fault"]
    if faults:
        console.print(f"Faults: {len(faults)}. The first: {faults[0].message}", style="red")
        raise typer.Exit(1)
    console.print("No faults in the index; frames were not checked." if quick else "No faults.")
