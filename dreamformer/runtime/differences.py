"""Naming the settings in which two documents differ."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

LONGEST = 40


def leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested tables, with its dotted key."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Both values, by dotted key, wherever they differ."""
    ours, theirs = dict(leaves(first)), dict(leaves(second))
    pairs = {key: (ours.get(key), theirs.get(key)) for key in ours | theirs}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def spell_out(
    changes: Mapping[str, tuple[Any, Any]],
    first: str = "in the first",
    second: str = "in the second",
) -> list[str]:
    return [
        f"{key} is {_brief(a)} {first} and {_brief(b)} {second}" for key, (a, b) in changes.items()
    ]


def _brief(value: Any) -> str:
    text = "absent" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST else f"{text[: LONGEST - 3]}..."
