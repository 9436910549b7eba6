"""The commands, and how each ends. Importing a command's module never imports torch."""

import logging
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from dreamformer.runtime.disks import writing
from dreamformer.runtime.progress import console
from dreamformer.runtime.signals import EXIT_RESUMABLE, Stopped, on_stop_signal, raise_stopped
from dreamformer_cli import (
    bench,
    cost,
    data,
    diagnose,
    doctor,
    dream,
    evaluate,
    export,
    plugins,
    quickstart,
    report,
    rollout,
    serve,
    train,
)
from dreamformer_cli.output import reserve_stdout
from dreamformer_schemas.base import UserError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
app.add_typer(quickstart.app)
app.add_typer(train.app, name="train")
app.add_typer(evaluate.app)
app.add_typer(rollout.app)
app.add_typer(serve.app)
app.add_typer(report.app)
app.add_typer(export.app)
app.add_typer(dream.app)
app.add_typer(diagnose.app)
app.add_typer(cost.app)
app.add_typer(plugins.app)
app.add_typer(data.app, name="data")
app.add_typer(doctor.app)
app.add_typer(bench.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dreamformer {version('dreamformer')}")
        raise typer.Exit


@app.callback()
def begin(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Learn a world model from robot play, train a policy in its imagination, and score it."""


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else "")


def main() -> None:
    for package in ("dreamformer", "dreamformer_plugins"):
        logger = logging.getLogger(package)
        logger.addHandler(_Notices())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    reserve_stdout()
    try:
        with on_stop_signal(raise_stopped), writing("this command's files"):
            app(prog_name="dreamformer")
    except Stopped as stopped:
        console.print(f"Stopped. {stopped} Run the same command to carry on.".replace("  ", " "))
        sys.exit(EXIT_RESUMABLE)
    except (UserError, OSError) as error:
        console.print(f"Error: {error}", style="red")
        sys.exit(1)
