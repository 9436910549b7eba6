"""Writes the reference of commands and settings beside this file. `make docs` runs it."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from dreamformer.catalogue import catalogue, settings_of
from dreamformer_cli.app import app
from dreamformer_schemas.catalogue import PartEntry, Setting
from dreamformer_schemas.recipe import CollectSettings, DataSettings, EvalSettings

NOTICE = "<!-- `make docs` writes this page from the code. Do not edit it. -->"
SECTIONS = {"collect": CollectSettings, "data": DataSettings, "eval": EvalSettings}
COMMANDS = """This page lists every command and option. [Commands](../commands.md) explains what
they share, and the exit codes."""
SETTINGS = """This page lists the settings of a [recipe](../recipes.md), under the keys that `--set`
takes. A default applies where the recipe gives no value. A setting that is marked † may change
after training has begun. `dreamformer plugins NAME` prints the same for any installed part.

A benchmark's settings go under `eval.sim`. Those of a data format come from the options of
`data import`."""


def pages() -> dict[str, str]:
    """The text of each page, by its file's name."""
    commands = _commands(typer.main.get_command(app), "dreamformer")
    return {
        "commands.md": _page("Reference of commands", COMMANDS, *commands),
        "settings.md": _page("Reference of settings", SETTINGS, *_sections(), *_parts()),
    }


def _page(title: str, *blocks: str) -> str:
    return "\n\n".join([NOTICE, f"# {title}", *filter(None, blocks)]) + "\n"


def _commands(command: Any, name: str) -> Iterator[str]:
    if command.params:
        yield f"## `{name}`"
        yield _prose(command.help or "")
        yield _table(["Option", "Default", "Meaning"], map(_option, command.params))
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _option(option: Any) -> list[str]:
    """Typer's own names for types change between its releases, so none is shown."""
    value = option.metavar or option.opts[0].lstrip("-").upper()
    if option.param_type_name == "argument":
        usage = value
    else:
        usage = ", ".join([*option.opts, *option.secondary_opts]) + f" {value}" * (
            not option.is_flag
        )
    if isinstance(option.show_default, str):
        default = _prose(option.show_default)
    elif option.required:
        default = "required"
    else:
        default = "" if option.default is None or option.default is False else _code(option.default)
    return [_code(usage), default, _prose(option.help or "")]


def _sections() -> Iterator[str]:
    for name, model in SECTIONS.items():
        yield f"## The `{name}` section"
        yield _prose(model.__doc__ or "")
        yield _settings_table(
            Setting(key=f"{name}.{key}", adjustable=name == "eval", **rest)
            for key, rest in settings_of(model)
        )


def _parts() -> Iterator[str]:
    kind = None
    for part in _built_in():
        if part.kind != kind:
            yield f"## Parts of the kind `{(kind := part.kind)}`"
        yield f"### `{part.kind}/{part.name}`"
        yield _prose(part.summary)
        yield _settings_table(part.settings or ())


def _built_in() -> Iterator[PartEntry]:
    for name in dict.fromkeys(f"{part.kind}/{part.name}" for part in catalogue().parts):
        yield from (part for part in catalogue(name).parts if part.package == "dreamformer")


def _settings_table(settings: Iterable[Setting]) -> str:
    rows = (
        [
            _code(each.key) + " †" * each.adjustable,
            _prose(each.takes),
            "" if each.default is None else _code(json.dumps(each.default)),
            _prose(each.description),
        ]
        for each in settings
    )
    return _table(["Setting", "Takes", "Default", "Meaning"], rows)


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    if not (body := list(rows)):
        return ""
    lines = [titles, ["---"] * len(titles), *body]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _code(value: object) -> str:
    return f"`{value}`"


def _prose(text: str) -> str:
    """On one line, with a star or an angle bracket outside code kept from becoming markup."""
    pattern = r"(`[^`]*`)|\*|<(?=[\w/])"
    return re.sub(pattern, lambda found: found[1] or f"\\{found[0]}", " ".join(text.split()))


if __name__ == "__main__":
    for file, page in pages().items():
        Path(__file__).with_name(file).write_text(page, encoding="utf-8")
