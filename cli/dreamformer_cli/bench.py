"""`bench`."""

from typing import Annotated

import typer

from dreamformer_cli import options
from dreamformer_cli.output import show, table
from dreamformer_schemas.bench import Measurement
from dreamformer_schemas.data import DataSpec

app = typer.Typer()

# CALVIN's frames, for which the paper's sizes are stated.
FRAMES = DataSpec(
    cameras={"rgb_static": (200, 200), "rgb_gripper": (84, 84)},
    vectors={"robot_obs": 15},
    action_size=7,
    binary_actions=(6,),
)


@app.command()
def bench(
    recipe: options.RecipeOption = "paper",
    overrides: options.SetOption = None,
    only: Annotated[list[str] | None, typer.Option(help="One benchmark. Repeatable.")] = None,
    repeats: Annotated[int, typer.Option(min=1, max=80, help="Timings for each median.")] = 5,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Time each fast path beside plain PyTorch, on this machine."""
    from dreamformer.bench import suite

    result = suite.bench(
        str(recipe),
        FRAMES,
        rival="calvin",
        policy="scripted",
        overrides=overrides or (),
        only=only or (),
        device=device,
        repeats=repeats,
    )
    title = f"{result.device}, {result.threads} threads: {result.ceiling_gflops:,.0f} GFLOP/s"
    columns = "Path", "Ours", "Baseline", "Speed-up", f"Baseline, {result.precision}"
    times, notes = table(f"{title} in {result.precision}", *columns), []
    for name, each in result.benchmarks.items():
        speedup = f"{each.speedup:.1f}x" if each.speedup else ""
        alike = _cell(each.baseline_at_our_precision)
        times.add_row(name, _cell(each.ours), _cell(each.baseline), speedup, alike)
        figures = [
            f"{k} {v if isinstance(v, bool) else f'{v:.5g}'}" for k, v in each.figures.items()
        ]
        notes.append(f"{name}: {'; '.join([each.setting, *figures])}")
    show(result, as_json, times, *notes)


def _cell(measured: Measurement | None) -> str:
    if measured is None:
        return ""
    memory = "" if measured.peak_mb is None else f"\n{measured.peak_mb:,.0f} MB"
    return f"{1000 * measured.seconds:,.1f} ms{memory}"
