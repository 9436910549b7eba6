"""`serve`."""

import os
import time
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from dreamformer.runtime.signals import Stopped
from dreamformer_cli import options
from dreamformer_cli.output import show

app = typer.Typer()


@app.command("serve")
def serve_command(
    run: options.RunOption = options.DEFAULT_RUN,
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs --key-file or --trust-network.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Clients must give the key in this file.")
    ] = None,
    trust_network: Annotated[
        bool, typer.Option("--trust-network", help="Anyone who can reach the port may use it.")
    ] = False,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=FIELD", help="A client's key for a field. Repeatable."),
    ] = None,
    batch: Annotated[
        int | None,
        typer.Option(min=1, show_default="128, or 1 on the CPU", help="The most requests a pass."),
    ] = None,
    allow_renderer_mismatch: Annotated[
        bool,
        typer.Option(
            "--allow-renderer-mismatch",
            help="Serve a benchmark's client even if its images are unlike the training images.",
        ),
    ] = False,
    print_client: Annotated[
        bool, typer.Option("--print-client", help="Print a client for Python 3.8, and stop.")
    ] = False,
    checkpoint: options.CheckpointOption = None,
    overrides: options.SetOption = None,
    seed: options.SeedOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Serve the run's agent over a WebSocket, to a robot or to another evaluator."""
    if print_client:
        print((files("dreamformer.serving") / "client.py").read_text(encoding="utf-8"), end="")
        return
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # as in `eval`, so that both round alike
    from dreamformer.serve import serve

    with (
        suppress(Stopped),  # that is how a server ends
        serve(
            run,
            host=host,
            port=port,
            key_file=key_file,
            trust_network=trust_network,
            checkpoint=checkpoint,
            overrides=overrides or (),
            rename=rename or (),
            seed=seed or 0,
            batch=batch,
            allow_renderer_mismatch=allow_renderer_mismatch,
            device=device,
        ) as server,
    ):
        fields = ", ".join(f"{name} {list(each.shape)}" for name, each in server.fields.items())
        rate = f", {server.step_rate:g} times a second" if server.step_rate else ""
        show(
            server,
            as_json,
            f"Serving {run} at step {server.training_step:,}, weights {server.weights[:8]}.",
            f"It takes {fields}, and gives {len(server.actions)} numbers{rate}.",
            f"vla-eval's protocol: {server.url}",
            f"openpi's protocol: {server.url}/openpi",
            "Press Ctrl-C to stop.",
        )
        while True:  # a signal that reaches another thread does not end an unlimited wait
            time.sleep(0.2)
