"""A recipe that names nothing on this machine."""

import json
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomli_w

from dreamformer.recipes.toml import Table
from dreamformer.run import RECIPE
from dreamformer.run.exports import BUNDLED, OWN_CODE, is_path, may_name_code
from dreamformer.runtime.pretrained import PATTERNS
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import Recipe

# A word that is, or ends in, an absolute path, with all that follows it up to a quote or a comma.
PATH = re.compile(r"""(?<![\w/.])(?:~\w*|\.\.)?/(?<!:/)[^\s/][^"',]*|(?<=:)/[^\s/][^"',]*""")


def write_recipe(recipe: Recipe, out: Path) -> tuple[Table, dict[str, Any]]:
    """Write it with any models that are folders. Gives it, and the simulator settings left out."""
    models = {model for part in recipe.every_part() for model in part.pretrained()}
    free = {f"{key}.{name}" for key, part in recipe.parts().items() for name in part.adjustable}
    left_out = {}

    def portable(table: Table, prefix: str) -> Table:
        kept: Table = {}
        for name, value in table.items():
            key = prefix + name
            if may_name_code(key, value) and key.count(".") == 2:
                if name != "root" and not PATH.search(json.dumps(value)):
                    left_out[name] = value
            elif isinstance(value, dict):
                kept[name] = portable(value, f"{key}.")
            elif not is_path(value):
                kept[name] = value
            elif isinstance(value, str) and value in models:
                _bundle(key, Path(value).expanduser(), out / BUNDLED / key)
                kept[name] = BUNDLED + key
            elif key not in free:
                raise UserError(
                    f"{key} names a file on this machine, which an export cannot hold. Share the "
                    "run's folder and that file instead."
                )
        return kept

    table = portable(recipe.model_dump(mode="json", exclude_none=True, exclude={"loggers"}), "")
    (out / RECIPE).write_text(tomli_w.dumps(table), encoding="utf-8")
    return table, left_out


def _bundle(key: str, model: Path, copy: Path) -> None:
    if not any(model.rglob("*.safetensors")):
        raise UserError(
            f"{key} is {model}, where there is no model in safetensors. Name a copy, or its name "
            f"on Hugging Face, with --set {key}=..."
        )
    for file in sorted({each for pattern in PATTERNS for each in model.rglob(pattern)}):
        inside = file.relative_to(model)
        if file.is_file() and not any(part.startswith(".") for part in inside.parts):
            (copy / inside).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy / inside)
    for file in copy.rglob("*config*.json"):  # these record where the model was loaded from
        settings = json.loads(file.read_bytes())
        if stale := {k for k, v in settings.items() if k == OWN_CODE or _is_place(k, v)}:
            kept = {name: value for name, value in settings.items() if name not in stale}
            file.write_text(json.dumps(kept, indent=2) + "\n", encoding="utf-8")


def _is_place(name: str, value: object) -> bool:
    return name.endswith("name_or_path") or (name.endswith(("_file", "_dir")) and is_path(value))


def refuse_places(out: Path, places: Iterable[Path]) -> None:
    """The last check, for whatever a plugin or a data set's own text has recorded."""
    names = {str(each) for place in places for each in (place.absolute(), place.resolve())} - {"/"}
    spellings = names | {json.dumps(name)[1:-1] for name in names}
    found = re.compile(rf"(?<![\w/.])({'|'.join(map(re.escape, spellings))})(?!\w)")
    for file in sorted(out.rglob("*")):
        if file.is_file() and file.suffix != ".bin" and (match := found.search(_text_of(file))):
            raise UserError(
                f"{file.relative_to(out)} of the export would hold the local path {match[1]}, so "
                "nothing was written. Take it out of the data or the settings that it comes from."
            )


def _text_of(file: Path) -> str:
    with file.open("rb") as content:
        size = int.from_bytes(content.read(8), "little") if file.suffix == ".safetensors" else -1
        return content.read(size).decode(errors="replace")
