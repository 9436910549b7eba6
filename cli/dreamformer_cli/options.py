"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_RUN = Path("runs/default")


def _local(run: Path) -> Path:
    from dreamformer.run.hub import writable

    return writable(run)


RunOption = Annotated[
    Path,
    typer.Option("--run", callback=_local, help="A run's folder, an export or hf://OWNER/NAME."),
]
RecipeOption = Annotated[
    str | None,
    typer.Option(
        "--recipe", metavar="NAME|FILE", help="A name or a TOML file. Join several with +."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY.PATH=VALUE", help="Change one setting. Repeatable."),
]
DataOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--data",
        help="A store, CALVIN's data, a LeRobot folder or hf://datasets/OWNER/NAME. Repeatable.",
    ),
]
ActionsOption = Annotated[
    str | None,
    typer.Option(
        "--actions",
        metavar="KINDS",
        show_default="what the data shows",
        help="increment, absolute or switch: one for all, one for each, or as NAME=KIND,0-5=KIND.",
    ),
]
SensorsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--sensors",
        metavar="FIELDS|none",
        help="The vector fields that the robot senses for itself, and that a policy may be given.",
    ),
]
TrustActionsOption = Annotated[
    bool, typer.Option("--trust-actions", help="Take actions that do not explain the motion.")
]
InferEpisodesOption = Annotated[
    bool,
    typer.Option(
        "--infer-episodes",
        help="With no episode index, read each unbroken run of frame numbers as one episode.",
    ),
]
StatedScenesOption = Annotated[
    str | None,
    typer.Option(
        "--assume-scenes",
        metavar="LETTERS",
        help="The scenes of training frames whose scene the data does not give, such as D or ABC.",
    ),
]
SplitOption = Annotated[
    str | None,
    typer.Option("--split", metavar="d-d|abc-d|abcd-d", help="Training scenes, then test scene."),
]
SimRootOption = Annotated[
    Path | None,
    typer.Option(
        "--sim-root", help="The simulator's checkout; for CALVIN, by default CALVIN_ROOT."
    ),
]
SeedOption = Annotated[
    int | None, typer.Option("--seed", min=0, max=2**63 - 1, help="The random seed.")
]
DeviceOption = Annotated[
    str, typer.Option("--device", help="cpu, cuda or cuda:N; auto takes a GPU if there is one.")
]
WorkersOption = Annotated[
    int | None,
    typer.Option("--workers", min=1, show_default="the usable cores", help="Worker processes."),
]
LoggerOption = Annotated[
    list[str] | None,
    typer.Option("--logger", help="Also give the metrics to this logger, such as tensorboard."),
]
SimOption = Annotated[
    str | None,
    typer.Option("--sim", show_default="the training data's", help="The simulator, by name."),
]
RendererOption = Annotated[
    str | None,
    typer.Option("--renderer", show_default="the training data's", help="The renderer, by name."),
]
CheckpointOption = Annotated[
    int | None,
    typer.Option(metavar="STEP", show_default="the latest", help="A snapshot of the weights."),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON document; all else goes to standard error.")
]
