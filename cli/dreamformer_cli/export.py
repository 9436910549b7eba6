"""`export`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from dreamformer_cli import options
from dreamformer_cli.output import show

app = typer.Typer()


@app.command()
def export(
    run: Annotated[Path, typer.Argument(help="The run's folder.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    clips: Annotated[
        int, typer.Option(help="Clips of the data to dream from. With 0 it holds no picture.")
    ] = 4,
    checkpoint: options.CheckpointOption = None,
    license: Annotated[
        str | None, typer.Option(metavar="ID", help="For the card, such as mit or cc-by-4.0.")
    ] = None,
    data: options.DataOption = None,
    overrides: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write what acting and dreaming need to a small folder, to share or to upload."""
    from dreamformer.data.selection import DataChoice
    from dreamformer.sharing import export as exporting

    result = exporting.export(
        run,
        out,
        clips=clips,
        checkpoint=checkpoint,
        license=license,
        data=DataChoice(data or ()),
        overrides=overrides or (),
    )
    notes = [f"Exported to {out} ({decimal(result.bytes)}). Its card is {out / 'README.md'}."]
    if clips:
        notes.append("It holds pictures from your data. --clips 0 leaves them out.")
    if "agent" in result.stages and not result.scores:
        notes.append("The card has no scores, since these weights have not been evaluated.")
    show(result, as_json, *notes)
