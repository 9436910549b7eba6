"""Reading an export. It can come from anyone, so it may name no code and no local file."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from dreamformer.recipes import load_recipe
from dreamformer.recipes.files import MAX_BYTES
from dreamformer.recipes.toml import Table, parse_toml
from dreamformer.run.layout import ABSENT_DATA, CONFIG, NOUNS, PRETRAINED, RECIPE, STAGE
from dreamformer.runtime.differences import leaves
from dreamformer.runtime.files import digest, read_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.export import ExportConfig
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import RunManifest, StageManifest

BUNDLED = f"./{PRETRAINED}/"  # how a recipe names a model that the export holds
OWN_CODE = "auto_map"  # the key with which a model's configuration names code to run
REMEDY = "Download or copy the export again."


def is_export(path: Path) -> bool:
    """By the library's name alone, so that a damaged one is refused as what it is."""
    if not (path / CONFIG).is_file():
        return False
    with (path / CONFIG).open("rb") as file:
        start = file.read(4096)
    return b'"library_name"' in start and b'"dreamformer"' in start


def read_export(path: Path) -> tuple[RunManifest, Recipe]:
    config = read_json(path / CONFIG, ExportConfig)
    for name, expected in config.files.items():
        if not (path / name).is_file():
            raise UserError(f"{path / name} is missing. {REMEDY}")
        status = (path / name).stat()
        if _digest((path / name).resolve(), status.st_ctime_ns, status.st_size) != expected:
            raise UserError(
                f"{path / name} is not the file that was exported. {REMEDY} A clone needs Git LFS, "
                "and settings are changed with --set."
            )
    for file in (path / PRETRAINED).rglob("*"):  # a model's loader reads whatever it finds there
        listed = file.relative_to(path).as_posix() in config.files
        if not (listed or file.is_dir() or file.name == ".DS_Store"):
            raise UserError(f"{file} is not one of the files that were exported. Remove it.")
    for file in (path / PRETRAINED).rglob("*config*.json"):
        if OWN_CODE.encode() in file.read_bytes():
            raise _refusal(file, "code of its own")
    for file in (each for stage in NOUNS if (each := path / stage / STAGE).exists()):
        stage = read_json(file, StageManifest)
        if any(d and d.paths != (ABSENT_DATA,) for d in (stage.data, stage.world_model_data)):
            raise _refusal(file, "data outside the export")
    return RunManifest(recipes=config.recipes), _recipe(path)


def is_path(value: Any) -> bool:
    """Whether a setting's value, or any of its items, names a place outside the working folder."""
    return any(t.startswith(("/", "~")) or ".." in t.split("/") for t in texts_in(value))


def may_name_code(key: str, value: Any) -> bool:
    """A simulator's settings may name a module to import, or a checkout to import from."""
    return key.startswith("eval.sim.") and key != "eval.sim.name" and any(texts_in(value))


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def _recipe(path: Path) -> Recipe:
    file, bundled = path / RECIPE, {}
    table = _table(file)
    # `extends` would read other files, and `at` would add settings after they have been checked.
    if others := sorted(table.keys() - (Recipe.model_fields.keys() - {"loggers"})):
        raise _refusal(file, others[0])
    for key, value in leaves(table):
        if is_path(value) or may_name_code(key, value):
            raise _refusal(file, f"code or a path in {key}")
        if isinstance(value, str) and value.startswith(BUNDLED):
            bundled[key] = str((path / value).absolute())
    places = [f"{key}={json.dumps(place, ensure_ascii=False)}" for key, place in bundled.items()]
    recipe = load_recipe(file.absolute(), places, keep=table)
    for key, value in leaves(recipe.model_dump()):
        if isinstance(value, Path):
            raise _refusal(file, f"a path in {key}")
    models = {model for part in recipe.every_part() for model in part.pretrained()}
    for model in sorted(models - set(bundled.values())):
        if model.startswith(".") or Path(model).is_dir():
            raise UserError(
                f"{file} names the model {model}, a folder outside the export, so it is not "
                "loaded. If a model on the Hub is meant, work in another directory. Otherwise, ask "
                "its author to export the run again."
            )
    return recipe


def _table(file: Path) -> Table:
    try:
        with file.open(encoding="utf-8-sig") as text:
            return parse_toml(text.read(MAX_BYTES + 1), str(file))
    except (ValueError, FileNotFoundError) as error:
        raise UserError(f"{file} is damaged ({error}). {REMEDY}") from None


def _refusal(file: Path, what: str) -> UserError:
    return UserError(
        f"{file} names {what}, which `dreamformer export` never writes, so it is not loaded. Ask "
        "its author to export the run again."
    )


@cache
def _digest(path: Path, *_state: int) -> str:
    """A command opens its run several times."""
    return digest(path)
