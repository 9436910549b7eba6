"""`data import` and `data info`, beside `data collect`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from dreamformer.runtime.progress import console
from dreamformer_cli import collect
from dreamformer_cli.options import InferEpisodesOption, JsonOption, WorkersOption
from dreamformer_cli.output import show
from dreamformer_schemas.store import DataInfo

FINDINGS_SHOWN = 10  # of each kind; --json has them all

app = typer.Typer(no_args_is_help=True, help="Make, convert and check data.")
app.add_typer(collect.app)


@app.command("import")
def import_(
    source: Annotated[
        Path, typer.Argument(help="CALVIN's zip, its root or one split's folder; or a store.")
    ],
    out: Annotated[Path, typer.Option("--out", help="A new or empty folder for the store.")],
    resize: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIZE", help="64 or 64x96 for every camera, CAMERA=64 for one. Repeatable."
        ),
    ] = None,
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
        scenes=scenes,
        episodes=episodes,
        assume_scenes=assume_scenes,
        infer_episodes=infer_episodes,
        workers=workers,
    )
    result = data_info(out, check_frames=False)
    show(result, as_json, *_summary(result), *_findings(result))


@app.command()
def info(
    path: Annotated[Path, typer.Argument(help="A store, or a data set as distributed.")],
    quick: Annotated[
        bool, typer.Option("--quick", help="Check the index and the files' presence only.")
    ] = False,
    infer_episodes: InferEpisodesOption = False,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check every frame of a data set, and print its figures. A fault makes it exit with 1."""
    from dreamformer.data.info import data_info

    result = data_info(path, infer_episodes=infer_episodes, check_frames=not quick, workers=workers)
    show(result, as_json, *_summary(result), *_tasks(result), *_findings(result))
    faults = [finding for finding in result.findings if finding.severity == "fault"]
    if faults:
        console.print(f"Faults: {len(faults)}. The first: {faults[0].message}", style="red")
        raise typer.Exit(1)
    console.print("No faults in the index; frames were not checked." if quick else "No faults.")


def _summary(result: DataInfo) -> Iterator[RenderableType]:
    spec, origin = result.spec, result.origin
    fields = [f"{name} {height}x{width}" for name, (height, width) in spec.cameras.items()]
    fields += [f"{name} ({width})" for name, width in spec.vectors.items()]
    yield result.path
    yield f"Fields: {', '.join(fields)}, {spec.action_size} actions ({origin.actions})"
    yield (
        f"Simulator: {origin.simulator or 'none'}. Renderer: {origin.renderer or 'none'}. "
        f"Split: {result.split or 'none'}."
    )
    subsets = result.subsets.values()
    table = _table("", result)
    table.add_row("episodes", *(f"{s.episodes:,}" for s in subsets))
    table.add_row("frames", *(f"{s.frames:,}" for s in subsets))
    table.add_row(f"hours at {result.frame_rate:g} Hz", *(f"{s.hours:.2f}" for s in subsets))
    for scene in sorted({scene for s in subsets for scene in s.scenes}):
        table.add_row(f"frames of scene {scene}", *(f"{s.scenes.get(scene, 0):,}" for s in subsets))
    table.add_row("labels", *(f"{s.labels:,}" for s in subsets))
    table.add_row("sentences", *(f"{s.sentences:,}" for s in subsets))
    table.add_row("frames labelled", *(f"{s.labelled_share:.1%}" for s in subsets))
    yield table


def _tasks(result: DataInfo) -> Iterator[RenderableType]:
    subsets = result.subsets.values()
    table = _table("labels for each task", result)
    for task in sorted({task for s in subsets for task in s.tasks}):
        table.add_row(Text(task), *(f"{s.tasks.get(task, 0):,}" for s in subsets))
    if table.rows:
        yield table


def _findings(result: DataInfo) -> Iterator[RenderableType]:
    groups: dict[tuple[str, str], list[str]] = {}
    for finding in result.findings:
        place = "" if finding.episode is None else f" in episode {finding.episode}"
        line = f"{finding.severity.capitalize()}{place}: {finding.message}"
        groups.setdefault((finding.severity, finding.kind), []).append(line)
    for lines in groups.values():
        yield from lines[:FINDINGS_SHOWN]
        if rest := lines[FINDINGS_SHOWN:]:
            yield f"... and {len(rest):,} more like it, which --json lists."


def _table(title: str, result: DataInfo) -> Table:
    table = Table(title)
    for subset in result.subsets:
        table.add_column(subset, justify="right")
    return table
