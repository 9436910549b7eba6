"""`eval`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import RenderableType
from rich.table import Table

from dreamformer.run import Run
from dreamformer_cli import options
from dreamformer_cli.output import show
from dreamformer_cli.verdicts import describe_dreams, describe_offline
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import EvalResult

app = typer.Typer()

PolicyOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|MODULE:ATTR|URL",
        help="In place of the run's agent. It takes --set policy.KEY=VALUE.",
    ),
]


@app.command("eval")
def eval_command(
    run: options.RunOption = options.DEFAULT_RUN,
    offline: Annotated[
        bool,
        typer.Option(
            "--offline",
            help="Compare its actions with held-out recordings. The default with no simulator.",
        ),
    ] = False,
    in_dreams: Annotated[
        bool,
        typer.Option("--in-dreams", help="Let it act in its world model, before a learnt judge."),
    ] = False,
    data: Annotated[
        list[Path] | None,
        typer.Option(help="With either of those: a copy of the run's data. Repeatable."),
    ] = None,
    split: options.SplitOption = None,
    sim: options.SimOption = None,
    sim_root: options.SimRootOption = None,
    renderer: options.RendererOption = None,
    policy: PolicyOption = None,
    policy_id: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="States that evaluations with this id score the same --policy, so that they can "
            "be resumed and sharded. A policy with a fingerprint needs none.",
        ),
    ] = None,
    sentences: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="JSON from task to a sentence or a list of them. Never standard."
        ),
    ] = None,
    chains: Annotated[
        int | None,
        typer.Option(
            "--episodes", "--chains", min=1, show_default="the recipe's", help="How many to run."
        ),
    ] = None,
    first_chain: Annotated[
        int,
        typer.Option(
            "--first-episode", "--first-chain", min=0, help="Where to begin; 500 for tuning."
        ),
    ] = 0,
    checkpoint: options.CheckpointOption = None,
    shard: Annotated[
        str | None,
        typer.Option(metavar="I/N", help="Run part I of N. A plain eval gathers the parts."),
    ] = None,
    allow_renderer_mismatch: Annotated[
        bool,
        typer.Option(
            "--allow-renderer-mismatch",
            help="Score even if the simulator's images are unlike the training images.",
        ),
    ] = False,
    overrides: options.SetOption = None,
    seed: options.SeedOption = None,
    workers: options.WorkersOption = None,
    device: options.DeviceOption = "auto",
    serve: Annotated[
        bool | None,
        typer.Option(
            "--serve/--no-serve",
            show_default="serve, but not on the CPU",
            help="One policy acts in batches for all workers. Its results need not repeat exactly.",
        ),
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Score a policy on a benchmark's episodes. Running it again resumes it."""
    from dreamformer.data.selection import DataChoice
    from dreamformer.evaluation.environment import simulator_of

    of_simulators = {
        "--sim": sim or any(re.match(r"\s*(eval\.)?sim\b", each) for each in overrides or ()),
        "--sim-root": sim_root,
        "--renderer": renderer,
        "--split": split,
        "--sentences": sentences,
        "--policy": policy or policy_id,
        "--episodes": chains and not in_dreams,
        "--first-episode": first_chain,
        "--shard": shard,
    }
    given = [name for name, value in of_simulators.items() if value]
    if offline and in_dreams:
        raise UserError("--offline and --in-dreams are two evaluations. Give one of them.")
    if (offline or in_dreams) and given:
        raise UserError(f"{given[0]} is for an evaluation in a simulator. Leave it out.")
    if offline or in_dreams or not (given or simulator_of(Run.open(run))):
        choices: dict[str, Any] = {"checkpoint": checkpoint, "seed": seed, "device": device}
        choices |= {"overrides": overrides or (), "data": DataChoice(data or ())}
        _without_simulator(run, in_dreams, chains, choices, as_json)
        return
    if data:
        raise UserError("--data is for --offline and --in-dreams. Leave it out.")
    from dreamformer.evaluation.evaluate import evaluate
    from dreamformer.evaluation.folder import Folder
    from dreamformer.evaluation.protocol import Shard

    result = evaluate(
        run,
        simulator=sim,
        sim_root=sim_root,
        renderer=renderer,
        policy=policy,
        policy_id=policy_id,
        split=split,
        sentences=sentences,
        chains=chains,
        first_chain=first_chain,
        seed=seed,
        checkpoint=checkpoint,
        overrides=overrides or (),
        allow_renderer_mismatch=allow_renderer_mismatch,
        shard=None if shard is None else Shard.parse(shard),
        workers=workers,
        device=device,
        serve=serve,
    )
    kept = "Records and videos" if result.videos else "Records"
    show(result, as_json, *describe(result), f"{kept}: {Folder.of(run, result).path}")
    if policy is None:
        from dreamformer.evaluation.report import write_report

        write_report(run)


def _without_simulator(
    run: Path, in_dreams: bool, episodes: int | None, choices: dict[str, Any], as_json: bool
) -> None:
    from dreamformer.evaluation.in_dreams import evaluate_in_dreams
    from dreamformer.evaluation.offline import evaluate_offline
    from dreamformer.evaluation.report import write_report

    if in_dreams:
        score = evaluate_in_dreams(run, episodes=episodes, **choices)
        show(score, as_json, *describe_dreams(score))
    else:
        verdict = evaluate_offline(run, **choices)
        show(verdict, as_json, *describe_offline(verdict, run))
    write_report(run)


def describe(result: EvalResult) -> list[RenderableType]:
    """The score, under the name of the simulator that gave it, and what it may claim."""
    from dreamformer.evaluation.report.cells import cell
    from dreamformer.evaluation.scores import LENGTH, estimates

    step = "" if result.training_step is None else f" at step {result.training_step:,}"
    first, count, noun = result.first_chain, result.chain_count, result.noun
    scope = [f"{noun}s {first}-{first + count - 1}"]
    if result.split or result.chains:
        scope = [f"scene {result.scene}", *scope]
        scope.append(f"split {result.split}" if result.split else "claiming no split")
    lines: list[RenderableType] = [
        f"{result.policy}{step}, in the {result.simulator} simulator: {', '.join(scope)}",
        *_training(result),
    ]
    if result.trained_on and len(result.sentences) == 1:
        lines += [
            f'It was told "{text}".' for text in result.sentences.values() if isinstance(text, str)
        ]
    if not result.complete:
        lines.append(
            f"PARTIAL: {len(result.indices)} of {count} {noun}s. A plain eval runs the rest."
        )
    table = Table("", f"Mean over {noun}s", "95% interval", box=box.SIMPLE_HEAD)
    for metric, estimate in estimates(result).items():
        table.add_row(metric.title, *cell(metric, estimate), style="bold" * (metric.name == LENGTH))
    lines.append(table)
    if result.renderer_error is not None:
        lines.append(
            f"The {result.renderer} renderer is {result.renderer_error:.1f} of 255 from the "
            "training images."
        )
    if result.standard:
        return [*lines, "This is a standard score, taken by the official protocol."]
    return [
        *lines,
        "This score is not standard, so do not set it beside published ones:",
        *(f"  - {reason}" for reason in result.reasons),
    ]


def _training(result: EvalResult) -> Iterator[str]:
    wm, agent = result.trained_on.get("wm"), result.trained_on.get("agent")
    stages = {"Both stages": agent} if wm == agent else {"The world model": wm, "The agent": agent}
    for who, data in stages.items():
        if data is None:
            continue
        origin = data.origin
        facts = [f"simulator {origin.simulator}" if origin.simulator else "recorded elsewhere"]
        if data.scenes or origin.simulator:
            facts.append(f"scenes {data.scenes or 'unknown'}")
        facts.append(f"{origin.actions} actions")
        yield f"{who} trained on {data.training_frames:,} frames ({', '.join(facts)})."
        if data.attempted_frames:
            yield f"{data.attempted_frames:,} of them are a policy's own attempts in a simulator."
        if data.stated_scenes:
            yield f"Scenes {data.stated_scenes} were stated with --assume-scenes, not by the data."
