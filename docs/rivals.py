"""Train each world model for equally long on the same data, and print them side by side.

Run it again to carry on where it stopped.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from dreamformer import registry
from dreamformer.bench.rollouts import measure_rollouts
from dreamformer.bench.timing import median_seconds
from dreamformer.data.selection import DataChoice
from dreamformer.diagnostics.diagnose import diagnose
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import RolloutSize

JOINED = {"DreamFormer": "", "DINO-WM": "+dino-wm", "CompACT": "+compact"}
VIDEO = {"IRIS": "iris", "GAIA-1": "gaia-1", "WorldDreamer": "worlddreamer"}
# From one frame to the next, most of the change in DINO's features is noise.
SKIP = ["sequence_model.frame_skip=5", "wm.sequence_length=11", "wm.batch_size=24"]
COLUMNS = ("Model", "Tokens for a frame", "Replay success", "With other actions", "As recorded")
COLUMNS += ("Steps a second", "Peak MB", "Goals reached (95%)", "Seconds for a plan")
SIZE = RolloutSize(context=2, horizon=26, batch=8)
CEM = {"samples": 100, "elites": 10, "rounds": 5}
SLOWEST_PLAN = 30  # seconds


def planning(run: Path, data: Path, episodes: int) -> list[str]:
    """Goal-reaching success, and the time for one plan."""
    settings = {"run": str(run), "planner": CEM}
    benchmark = registry.build(registry.configure("benchmark", "pusht-goal", data=str(data)))
    policy = registry.build(
        registry.configure("policy", "goal-planner", **settings), benchmark.spec
    )
    simulator = benchmark.simulator(benchmark.chain_scene, benchmark.renderers[0])
    simulator.start(benchmark.chains()[0])
    seen = simulator.observe(benchmark.spec.cameras)
    seconds = median_seconds(lambda: policy.act(seen, policy.start(0)), 1)
    if seconds > SLOWEST_PLAN:
        return ["too slow", f"{seconds:.2f}"]
    changes = [f"sim.data={json.dumps(str(data))}", f"policy.run={json.dumps(str(run))}"]
    changes += [f"policy.planner.{key}={value}" for key, value in CEM.items()]
    result = evaluate(
        run, simulator="pusht-goal", policy="goal-planner", episodes=episodes, overrides=changes
    )
    low, high = result.metric_intervals["success"]
    return [f"{result.metrics['success']:.0%} ({low:.0%} to {high:.0%})", f"{seconds:.2f}"]


def row(run: Path, recipe: RecipeChoice, data: Path, episodes: int) -> list[str]:
    train("wm", run, recipe, DataChoice([data]))
    replay = diagnose(run, frames=1024).replay_success
    shares = [replay.dreamt, replay.shuffled, replay.recorded] if replay else []
    speed = measure_rollouts(SIZE, [run]).rows[0]
    return [
        str(speed.tokens_per_frame),
        *([f"{share:.0%}" for share in shares] or ["-"] * 3),
        *(f"{figure:,.0f}" for figure in (speed.frames_per_second, speed.peak_mb)),
        *(planning(run, data, episodes) if episodes else ["-", "-"]),
    ]


def main(
    data: Annotated[Path, typer.Argument(help="The recordings.")],
    out: Annotated[Path, typer.Argument(help="A folder for the runs.")],
    recipe: Annotated[str, typer.Option(help="DreamFormer's, which rivals join.")] = "pusht",
    minutes: Annotated[float, typer.Option(min=0.001, help="Of training, for each.")] = 30,
    episodes: Annotated[int, typer.Option(min=0, help="Push-T goals; 0 for other data.")] = 50,
    only: Annotated[list[str] | None, typer.Option(help="A model's name. Repeatable.")] = None,
) -> None:
    recipes = {model: recipe + rival for model, rival in JOINED.items()}
    recipes |= {model: name + "-tiny" * (recipe == "tiny") for model, name in VIDEO.items()}
    if unknown := set(only or ()) - recipes.keys():
        raise typer.BadParameter(f"{min(unknown)} is none of {', '.join(recipes)}.")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for model in only or recipes:
        changes = ["data.longest_side=96", *SKIP * (bool(JOINED.get(model)) and recipe == "pusht")]
        choice = RecipeChoice(recipes[model], changes, minutes=minutes)
        print_row([model, *row(out / model.lower(), choice, data, episodes)])


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    try:
        typer.run(main)
    except UserError as error:
        raise SystemExit(f"Error: {error}") from None
