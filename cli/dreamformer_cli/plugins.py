"""`plugins` and `schema`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType

from dreamformer.catalogue import catalogue
from dreamformer_cli.options import JsonOption
from dreamformer_cli.output import show, table
from dreamformer_schemas.base import UserError
from dreamformer_schemas.catalogue import Catalogue

app = typer.Typer()


@app.command()
def plugins(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME|KIND/NAME]", help="Show this part's settings.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the registered parts and recipes, or show one part's settings."""
    found = catalogue(name)
    broken = [f"Broken: {entry} did not load ({cause})" for entry, cause in found.broken.items()]
    show(found, as_json, *(_listing(found) if name is None else _details(found)), *broken)
    if found.clashes:
        raise UserError("\n".join(found.clashes))


def _listing(found: Catalogue) -> Iterator[RenderableType]:
    parts = table("Parts", "Kind", "Name", "Package", "Summary")
    for column in parts.columns[:3]:
        column.no_wrap = True
    for part in found.parts:
        parts.add_row(part.kind, part.name, part.package, part.summary)
    yield parts
    for package in dict.fromkeys(recipe.package for recipe in found.recipes):
        names = sorted(recipe.name for recipe in found.recipes if recipe.package == package)
        yield f"Recipes from {package}: {', '.join(names)}"


def _details(found: Catalogue) -> Iterator[RenderableType]:
    for part in found.parts:
        yield f"{part.kind}/{part.name}, from {part.package}: {part.summary}"
        for setting in part.settings or ():
            default = "" if setting.default is None else f" = {json.dumps(setting.default)}"
            later = "; may change after training has begun" * setting.adjustable
            yield f"  {setting.key}{default}  ({setting.takes}{later})"
            if setting.description:
                yield f"      {setting.description}"
    for recipe in found.recipes:
        yield f"The recipe {recipe.name}, from {recipe.package}: {recipe.file}"


@app.command()
def schema(
    name: Annotated[
        str | None, typer.Argument(show_default="recipe, or all with --out", help="Which one.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write NAME.schema.json into this folder, and not print it.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Export the JSON Schemas of recipes and results, for editors and for other programs."""
    from dreamformer.json_schemas import json_schema, write_schemas

    if out is None:
        show(json_schema(name or "recipe"), as_json=True)
    else:
        written = write_schemas(out, [name] if name else None)
        show(written, as_json, *map(str, written))
