"""`dream`."""

from typing import Annotated

import typer
from rich.table import Table

from dreamformer_cli import options
from dreamformer_cli.output import show, table
from dreamformer_schemas.dream import ErrorsAhead

app = typer.Typer()


@app.command()
def dream(
    run: options.RunOption = options.DEFAULT_RUN,
    text: Annotated[
        list[str] | None, typer.Option(help="A sentence to follow. Repeat it for more futures.")
    ] = None,
    negative: Annotated[
        str | None, typer.Option(help="A sentence for guidance to steer away from.")
    ] = None,
    labels: Annotated[
        bool, typer.Option("--labels", help="Tell each clip its own sentence, and a wrong one.")
    ] = False,
    actions: Annotated[
        bool | None,
        typer.Option(show_default="if there is no sentence", help="Give the recorded actions."),
    ] = None,
    context: Annotated[
        int | None, typer.Option(show_default="8", help="The real frames that the model sees.")
    ] = None,
    horizon: Annotated[
        int | None, typer.Option(show_default="56", help="The frames that it then predicts.")
    ] = None,
    clips: Annotated[int, typer.Option(help="How many clips to show.")] = 2,
    score: Annotated[int, typer.Option(show_default="--clips", help="How many to score.")] = 0,
    inpaint: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(metavar="TOP LEFT BOTTOM RIGHT", help="Dream only inside this box."),
    ] = None,
    stylise: Annotated[
        float, typer.Option(metavar="SHARE", help="Dream only this share of a real clip's tokens.")
    ] = 0,
    decoder: Annotated[
        bool, typer.Option(help="Decode with the video decoder, if any, or with the tokenizer.")
    ] = True,
    interpolate: Annotated[
        int, typer.Option(help="How often the video decoder doubles the video's frame rate.")
    ] = 0,
    overrides: options.SetOption = None,
    data: options.DataOption = None,
    infer_episodes: options.InferEpisodesOption = False,
    seed: options.SeedOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Predict from recorded actions, a sentence or both, and save the result beside the truth."""
    from dreamformer import dream as dreaming
    from dreamformer.data.selection import DataChoice

    settings = dreaming.DreamSettings(
        *(context, horizon, clips, seed or 0),
        scored=score,
        texts=text or (),
        labels=labels,
        actions=actions,
        inpaint=inpaint,
        decoder=decoder,
        doublings=interpolate,
        overrides=overrides or (),
        negative=negative,
        stylise=stylise,
    )
    choice = DataChoice(data or (), infer_episodes=infer_episodes)
    result = dreaming.dream(run, settings, choice, device=device)
    source = f"{result.clips} {'held-out' if result.held_out else 'training'} clips"
    tables = [_ahead(f"{camera}: PSNR on {source}", each) for camera, each in result.ahead.items()]
    notes = ["Each cell is in dB: over the whole picture / on the pixels that move."]
    if any(each.shuffled and not each.gain for each in result.ahead.values()):
        notes.append(
            "So few clips prove little. --score 100 gives the lead on shuffled an interval."
        )
    if inpaint:
        notes.append("Only the box is scored.")
    if stylise:
        notes.append("The model was given part of every frame, so this is no prediction.")
    elif context == 0:
        notes.append("The last frame here is the clip's first, which the model did not see.")
    if text:
        notes.append("These clips need not show the sentence. --labels scores ones that do.")
    show(result, as_json, *tables, *notes, f"Picture: {result.picture}", f"Video: {result.video}")


def _ahead(title: str, errors: ErrorsAhead) -> Table:
    several = len(errors.dreams) > 1
    curves = {f"Text {i}" if several else "Dream": c for i, c in enumerate(errors.dreams, 1)}
    curves |= {"Shuffled": errors.shuffled} if errors.shuffled else {}
    curves["Last frame"] = errors.last_frame
    rows = table(title, "Steps ahead", *curves, *(["Lead on shuffled"] if errors.gain else []))
    horizon = len(errors.last_frame.overall)
    for step in sorted({horizon - 1, *(2**n - 1 for n in range(horizon.bit_length()))}):
        cells = [f"{c.overall[step]:.1f} / {_shown(c.moving[step])}" for c in curves.values()]
        lead = [" to ".join(map(_shown, errors.gain[step] or ()))] if errors.gain else []
        rows.add_row(str(step + 1), *cells, *lead)
    return rows


def _shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"
