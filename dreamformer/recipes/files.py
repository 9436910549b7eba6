"""From a recipe's name or file to one table of settings."""

from functools import reduce
from pathlib import Path

from dreamformer.recipes.toml import DEEPEST, Table, parse_toml
from dreamformer.registry import installed
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import Recipe

MAX_BYTES = 1_000_000
SIZES = ("paper", "small", "tiny")
OPTIONAL = {"decoder", "loggers"}  # the sections that an empty table removes

Layers = dict[Path, Table]  # each file's own settings, in the order in which they apply


def read_recipe(names: str) -> Table:
    """`a+b` is `a`, then `b` and whatever it extends that `a` does not."""
    layers = list(_layers(names, Path(), ()).values())
    size = [None, *(layer.pop("size") for layer in layers if "size" in layer)][-1]
    tables = []
    for layer in layers:
        at_size = layer.pop("at", {}).get(size, {})
        tables += [layer, at_size]
    return reduce(merge, tables)


def merge(base: Table, changes: Table) -> Table:
    """Naming another part drops the settings of the one it replaces. An empty table clears."""
    if "name" in base and changes.get("name", base["name"]) != base["name"]:
        return changes
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        keeps = nested and (value or key in Recipe.model_fields.keys() - OPTIONAL)
        merged[key] = merge(base[key], value) if keeps else value
    return merged


def _layers(names: str, beside: Path, extended_by: tuple[Path, ...]) -> Layers:
    if len(extended_by) > DEEPEST:
        raise UserError(f"{extended_by[0]} extends a chain of over {DEEPEST} recipes. Merge some.")
    layers: Layers = {}
    for name in [names] if (beside / Path(names).expanduser()).is_file() else names.split("+"):
        path = _find(name.strip(), beside)
        if (identity := path.resolve()) in extended_by:
            raise UserError(f"The recipe {path} extends itself.")
        table = _read(path)
        parent = table.pop("extends", None)
        own = _layers(str(parent), path.parent, (*extended_by, identity)) if parent else {}
        if layers and own and next(iter(own)) not in layers:
            raise UserError(
                f"{names}: {name} extends {next(iter(own)).stem}, which would replace all that "
                f"comes before the +. Join it to a recipe that extends that too."
            )
        layers |= own | {identity: table}
    return layers


def _find(name: str, beside: Path) -> Path:
    path = beside / Path(name).expanduser()
    if not (path.suffix or "/" in name):
        return installed().recipe(name)
    if not path.is_file():
        raise UserError(f"There is no recipe file {path}.")
    return path


def _read(path: Path) -> Table:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is too large to be a recipe (the limit is 1 MB).")
    try:
        table = parse_toml(path.read_text(encoding="utf-8-sig"), f"The recipe {path}")
    except UnicodeDecodeError:
        raise UserError(f"The recipe {path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise UserError(f"The recipe {path} is not valid TOML: {error}") from None
    at = table.get("at", {})
    sound = isinstance(at, dict) and all(isinstance(each, dict) for each in at.values())
    if not (sound and isinstance(table.get("size", ""), str)):
        raise UserError(f'In {path}, write a size as size = "small", and use it as [at.small.wm].')
    for size in (table.get("size", SIZES[0]), *at):
        if size not in SIZES:
            raise UserError(f"In {path}, there is no size {size!r}. {suggest(size, SIZES)}")
    return table
