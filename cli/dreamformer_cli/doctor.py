"""`doctor`."""

from typing import Annotated

import typer

from dreamformer_cli.options import DeviceOption, JsonOption, RecipeOption, SetOption, SimRootOption
from dreamformer_cli.output import show
from dreamformer_schemas.base import UserError
from dreamformer_schemas.doctor import Check

app = typer.Typer()


@app.command()
def doctor(
    recipe: RecipeOption = None,
    overrides: SetOption = None,
    device: DeviceOption = "auto",
    sim_root: SimRootOption = None,
    download: Annotated[
        bool,
        typer.Option(
            "--download", help="Fetch the recipe's pretrained models, for nodes with no network."
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Say what works on this machine, and how to mend what does not."""
    from dreamformer.recipes import DEFAULT_RECIPE, load_recipe

    chosen = load_recipe(recipe or DEFAULT_RECIPE, overrides or ()) if recipe or overrides else None

    from dreamformer.doctor import check_up

    checkup = check_up(chosen, device=device, sim_root=sim_root, download=download)
    show(checkup, as_json, *map(_line, checkup.checks))
    absent = [check.name for check in checkup.checks if check.kind == "model" and not check.ok]
    if download and absent:
        raise UserError(f"--download did not get {', '.join(absent)}. The report says why.")


def _line(check: Check) -> str:
    return f"{'ok' if check.ok else 'FAILS':<6}{check.kind} {check.name}: {check.detail}"
