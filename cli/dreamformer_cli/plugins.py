"""`plugins`."""

import typer

from dreamformer.registry import installed
from dreamformer_cli.options import JsonOption
from dreamformer_cli.output import show, table

app = typer.Typer()


@app.command()
def plugins(as_json: JsonOption = False) -> None:
    """List the registered parts and recipes."""
    registry = installed()
    parts = [
        {"kind": part.config.kind, "name": part.name, "package": package, "summary": part.summary}
        for part, package in sorted(registry.parts, key=lambda p: (p[0].config.kind, p[0].name))
    ]
    recipes = [{"name": p.stem, "package": by, "file": str(p)} for p, by in registry.recipes]
    listing = table("Parts", "Kind", "Name", "Package", "Summary")
    for column in listing.columns[:3]:
        column.no_wrap = True
    for part in parts:
        listing.add_row(*part.values())
    result = {"parts": parts, "recipes": recipes, "broken": registry.broken}
    show(result, as_json, listing, f"Recipes: {', '.join(recipe['name'] for recipe in recipes)}")
