"""`dream`."""

from typing import Annotated

import typer

from dreamformer_cli import options
from dreamformer_cli.output import show, table

app = typer.Typer()


@app.command()
def dream(
    run: options.RunOption = options.DEFAULT_RUN,
    context: Annotated[
        int | None, typer.Option(show_default="8", help="The real frames that the model sees.")
    ] = None,
    horizon: Annotated[
        int | None, typer.Option(show_default="56", help="The frames that it then predicts.")
    ] = None,
    clips: Annotated[int, typer.Option(help="How many clips to show.")] = 2,
    data: options.DataOption = None,
    infer_episodes: options.InferEpisodesOption = False,
    seed: options.SeedOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Predict from recorded actions alone, and save the result beside the truth."""
    from dreamformer import dream as dreaming
    from dreamformer.data.selection import DataChoice

    settings = dreaming.DreamSettings(context, horizon, clips, seed or 0)
    choice = DataChoice(data or (), infer_episodes=infer_episodes)
    result = dreaming.dream(run, settings, choice, device=device)
    source = "held-out" if result.held_out else "training"
    errors = table(f"PSNR on {source} clips, dB", "Camera", "Dream", "Repeating the last frame")
    for camera, error in result.psnr.items():
        errors.add_row(camera, f"{error.dream:.1f}", f"{error.last_frame:.1f}")
    show(result, as_json, errors, f"Picture: {result.picture}", f"Video: {result.video}")
