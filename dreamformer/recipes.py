"""Recipes: TOML files that may extend one another, and `--set` on top."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dreamformer.differences import leaves
from dreamformer.registry import installed
from dreamformer.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import PartConfig
from dreamformer_schemas.recipe import Recipe

DEFAULT_RECIPE = "quickstart"
MAX_BYTES = 1_000_000

Table = dict[str, Any]

SECTIONS: dict[str, Any] = {key: field.annotation for key, field in Recipe.model_fields.items()}


def load_recipe(name_or_file: str | Path, overrides: Sequence[str] = ()) -> Recipe:
    """A registered recipe or a file, with `key.path=value` overrides."""
    return _resolve(_read(_find(str(name_or_file), Path()), ()), overrides)


def override(recipe: Recipe, overrides: Sequence[str]) -> Recipe:
    return _resolve(recipe.model_dump(mode="json"), overrides)


def _find(name: str, beside: Path) -> Path:
    path = beside / Path(name).expanduser()
    if not (path.suffix or "/" in name):
        return installed().recipe(name)
    if not path.is_file():
        raise UserError(f"There is no recipe file {path}.")
    return path


def _read(path: Path, extended_by: tuple[Path, ...]) -> Table:
    if path.resolve() in extended_by:
        raise UserError(f"The recipe {path} extends itself.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is too large to be a recipe (the limit is 1 MB).")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"The recipe {path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"The recipe {path} is not valid TOML: {error}") from None
    if "extends" not in table:
        return table
    parent = _find(str(table.pop("extends")), path.parent)
    return _merge(_read(parent, (*extended_by, path.resolve())), table)


def _merge(base: Table, changes: Table) -> Table:
    """Naming another part drops the settings of the one it replaces. An empty table clears."""
    if "name" in base and changes.get("name", base["name"]) != base["name"]:
        return changes
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if nested and (value or key in SECTIONS) else value
    return merged


def _parse(assignment: str) -> Table:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise UserError(f"--set {assignment}: write key.path=value, as in wm.batch_size=8.")
    value: Any
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # a bare word or a path
    for name in reversed(key.split(".")):
        value = {name: value}
    return dict(value)


def _resolve(table: Table, overrides: Sequence[str]) -> Recipe:
    # Names first, so that a part's settings are kept wherever they stand among the overrides.
    for change in sorted(overrides, key=lambda text: not text.partition("=")[0].endswith(".name")):
        table = _merge(table, _parse(change))
    for key in sorted(table.keys() - SECTIONS):
        homes = [
            f"{s}.{key}" for s in SECTIONS if isinstance(table.get(s), dict) and key in table[s]
        ]
        remedy = (
            f"Did you mean {' or '.join(homes)}?" if homes else suggest(key, [*SECTIONS, "extends"])
        )
        raise UserError(f"A recipe has no section {key!r}. {remedy}")
    return Recipe(**{key: _section(key, table.get(key, {})) for key in SECTIONS})


def _section(key: str, settings: Any) -> Any:
    model = SECTIONS[key]
    if not isinstance(settings, dict):
        raise UserError(f"{key} is a section, not a value. Name one of its settings: {key}.KEY.")
    if issubclass(model, PartConfig):
        if "name" not in settings:
            raise UserError(f'The recipe gives no {key}.name. Add it, or add extends = "paper".')
        model = installed().part(model.kind, str(settings["name"])).config
    elif key == "collect" and not settings:
        raise UserError('The recipe has no [collect] section. Add it, or add extends = "paper".')
    try:
        config = model.model_validate(settings)
    except ValidationError as error:
        raise UserError("\n".join(_explain(key, model, e) for e in error.errors())) from None
    read = dict(leaves(config.model_dump()))
    for name, value in leaves(settings):
        if isinstance(value, bool) and not isinstance(read.get(name), bool):  # pydantic reads 1
            raise UserError(f"{key}.{name} takes a number, not true or false.")
    return config


def _explain(section: str, model: Any, error: ErrorDetails) -> str:
    key = ".".join(map(str, (section, *error["loc"])))
    if error["type"] == "extra_forbidden":
        *path, name = map(str, error["loc"])
        for step in path:
            model = model.model_fields[step].annotation
        known = model.model_fields if issubclass(model, BaseModel) else ()
        return f"There is no setting {key}. {suggest(name, known)}"
    if error["type"] == "missing":
        return f"{key} is missing. Give it a value."
    message = error["msg"].removeprefix("Value error, ")
    given = f" = {json.dumps(error['input'], default=str)}" if error["loc"] else ""
    return f"{key}{given}: {message[0].lower()}{message[1:]}."
