"""`rollout`."""

from pathlib import Path
from typing import Annotated

import typer

from dreamformer_cli import options
from dreamformer_cli.evaluate import PolicyOption
from dreamformer_cli.output import show

app = typer.Typer()


@app.command("rollout")
def rollout_command(
    text: Annotated[
        list[str] | None,
        typer.Option(
            show_default="the episode's own", help="An instruction. Repeat it for several in turn."
        ),
    ] = None,
    run: options.RunOption = options.DEFAULT_RUN,
    policy: PolicyOption = None,
    scene: Annotated[
        str | None, typer.Option(help="Begin at a random start in this scene.")
    ] = None,
    chain: Annotated[
        int | None,
        typer.Option(
            "--episode",
            "--chain",
            min=0,
            show_default="one that suits the text",
            help="Begin at its start.",
        ),
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, show_default="as in eval", help="Steps for each instruction."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(show_default="RUN/rollouts", help="A new .mp4 file, or a folder."),
    ] = None,
    sim: options.SimOption = None,
    sim_root: options.SimRootOption = None,
    renderer: options.RendererOption = None,
    checkpoint: options.CheckpointOption = None,
    overrides: options.SetOption = None,
    seed: options.SeedOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Have a policy follow typed instructions, and save the video."""
    from dreamformer.evaluation.rollout import rollout

    result = rollout(
        run,
        text or (),
        policy=policy,
        scene=scene,
        chain=chain,
        steps=steps,
        seed=seed,
        out=out,
        simulator=sim,
        sim_root=sim_root,
        renderer=renderer,
        checkpoint=checkpoint,
        overrides=overrides or (),
        device=device,
    )
    start = (
        f"start {result.chain}"
        if result.chain is not None
        else f"a random start in scene {result.scene}"
    )
    lines = [f"In the {result.simulator} simulator, from {start}:"]
    for attempt in result.instructions:
        done = ", ".join(f"{task} at step {step}" for task, step in attempt.tasks_done.items())
        lines.append(f'  "{attempt.text}": {done or "the success rules saw no task done"}')
    lines += [f"  {name}: {value:.2f}" for name, value in result.metrics.items()]
    show(result, as_json, *lines, f"Video: {result.video}")
