"""Recipes as checked settings, with `--set` on top."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dreamformer.recipes.files import merge, read_recipe
from dreamformer.recipes.toml import Table, parse_toml, shallow
from dreamformer.registry import installed
from dreamformer.runtime.differences import leaves
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import AgentAlgorithmConfig, LoggerConfig, PartConfig
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.video import DecoderConfig

DEFAULT_RECIPE = "quickstart"

SECTIONS: dict[str, Any] = {
    key: DecoderConfig if key == "decoder" else field.annotation
    for key, field in Recipe.model_fields.items()
    if key != "loggers"
}


def load_recipe(
    name_or_file: str | Path, overrides: Sequence[str] = (), keep: Collection[str] = ()
) -> Recipe:
    """A registered recipe or a file, or several joined by `+`, with `key.path=value` overrides.

    Sections that the agent does not use are left out, but for those in `keep`.
    """
    return _resolve(read_recipe(str(name_or_file)), overrides, keep)


def override(recipe: Recipe, overrides: Sequence[str]) -> Recipe:
    return _resolve(recipe.model_dump(mode="json"), overrides, dict(recipe))


def logger_configs(recipe: Recipe) -> list[LoggerConfig]:
    return [
        checked_settings(
            f"loggers.{name}", installed().part("logger", name).config, given | {"name": name}
        )
        for name, given in recipe.loggers.items()
    ]


def parse_assignment(assignment: str) -> tuple[list[str], Any]:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise UserError(f"--set {assignment}: write key.path=value, as in wm.batch_size=8.")
    path, source = key.split("."), f"--set {key[:40]}"
    try:
        (value,) = parse_toml(f"value = {text}", source).values()
    except ValueError:
        value = text  # a bare word or a path
    shallow(nested_table(path, value), source)
    return path, value


def nested_table(path: Sequence[str], value: Any) -> Table:
    for name in reversed(path):
        value = {name: value}
    return dict(value)


def _is_mapping(table: Table, path: Sequence[str]) -> bool:
    """Whether this is one setting whose keys the user chooses, and not a group of settings."""
    section, *names = path
    if section not in SECTIONS or not isinstance(table.get(section), dict):
        return False
    kinds = [_model(section, table[section])]
    for name in names:
        fields = [k.model_fields[name] for k in kinds if name in getattr(k, "model_fields", ())]
        kinds = [kind for f in fields for kind in (f.annotation, *get_args(f.annotation))]
    return any(get_origin(kind) is dict for kind in kinds)


def _resolve(table: Table, overrides: Sequence[str], keep: Collection[str]) -> Recipe:
    # Names first, so that a part's settings are kept wherever they stand among the overrides.
    for path, value in sorted(
        map(parse_assignment, overrides), key=lambda change: change[0][-1] != "name"
    ):
        if isinstance(value, dict) and path[1:] and _is_mapping(table, path):
            table = merge(table, nested_table(path, {}))
        table = merge(table, nested_table(path, value))
    for key in sorted(table.keys() - Recipe.model_fields):
        homes = [
            f"{s}.{key}" for s in SECTIONS if isinstance(table.get(s), dict) and key in table[s]
        ]
        remedy = (
            f"Did you mean {' or '.join(homes)}?"
            if homes
            else suggest(key, [*Recipe.model_fields, "extends"])
        )
        raise UserError(f"A recipe has no section {key!r}. {remedy}")
    unused = AgentAlgorithmConfig.uses - _section("agent", table.get("agent", {})).uses - {*keep}
    sections = {key: _section(key, table.get(key, {})) for key in SECTIONS if key not in unused}
    try:
        return Recipe(**sections, loggers=table.get("loggers", {}))
    except ValidationError:
        raise UserError("Each logger is a table of plain settings, as [loggers.NAME] is.") from None


def _section(key: str, settings: Any) -> Any:
    if key == "decoder" and settings in ({}, None):
        return None
    if not isinstance(settings, dict):
        raise UserError(f"{key} is a section, not a value. Name one of its settings: {key}.KEY.")
    if key == "collect" and not settings:
        raise UserError('The recipe has no [collect] section. Add it, or add extends = "paper".')
    return checked_settings(key, _model(key, settings), settings)


def _model(key: str, settings: Table) -> Any:
    model = SECTIONS[key]
    if not issubclass(model, PartConfig):
        return model
    if "name" not in settings:
        raise UserError(f'The recipe gives no {key}.name. Add it, or add extends = "paper".')
    return installed().part(model.kind, str(settings["name"])).config


def checked_settings(key: str, model: Any, settings: Table) -> Any:
    try:
        config = model.model_validate(settings)
    except ValidationError as error:
        raise UserError(
            "\n".join(_explain(key, model, settings, e) for e in error.errors())
        ) from None
    read = dict(leaves(config.model_dump()))
    for name, value in leaves(settings):
        if isinstance(value, bool) and not isinstance(read.get(name), bool):  # pydantic reads 1
            raise UserError(f"{key}.{name} takes a number, not true or false.")
    return config


def _inner(model: Any, key: str, settings: Table) -> Any:
    """The class of a nested table: for a part, that of the one that it names."""
    fields = getattr(model, "model_fields", None)
    kind = fields[key].annotation if fields else get_args(model)[-1]
    while get_origin(kind) not in (None, dict):  # an optional or an annotated type
        kind = get_args(kind)[0]
    if not hasattr(kind, "kind"):
        return kind
    name = settings.get("name", getattr(fields[key].default, "name", "") if fields else key)
    return installed().part(kind.kind, name).config


def _explain(section: str, model: Any, settings: Any, error: ErrorDetails) -> str:
    key = ".".join(map(str, (section, *error["loc"])))
    if error["type"] == "extra_forbidden":
        *path, name = map(str, error["loc"])
        for step in path:
            model, settings = _inner(model, step, settings[step]), settings[step]
        known = getattr(model, "model_fields", ())
        return f"There is no setting {key}. {suggest(name, known)}"
    if error["type"] == "missing":
        return f"{key} is missing. Give it a value."
    message = error["msg"].removeprefix("Value error, ")
    given = f" = {json.dumps(error['input'], default=str)}" if error["loc"] else ""
    return f"{key}{given}: {message[0].lower()}{message[1:]}."
