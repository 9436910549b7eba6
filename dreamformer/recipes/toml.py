"""TOML from a user, whose nesting is limited."""

import re
import tomllib
from typing import Any

from dreamformer_schemas.base import UserError

DEEPEST = 32
# The parser's memory grows with the square of a dotted key's length, so this is found first.
LONG_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{DEEPEST}}}""")

Table = dict[str, Any]


def parse_toml(text: str, source: str) -> Table:
    """Raises ValueError for text that is not TOML."""
    if LONG_KEY.search(text):
        raise _too_deep(source)
    try:
        return shallow(tomllib.loads(text), source)
    except RecursionError:
        raise _too_deep(source) from None


def shallow(table: Table, source: str) -> Table:
    level: list[Any] = [table]
    for _ in range(DEEPEST):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inside for value in values if isinstance(value, dict | list)]
    if level:
        raise _too_deep(source)
    return table


def _too_deep(source: str) -> UserError:
    return UserError(
        f"{source} nests tables or arrays more than {DEEPEST} deep, which no setting does. Look "
        "for stray brackets or dots."
    )
