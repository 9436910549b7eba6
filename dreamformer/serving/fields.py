"""Finding a policy's fields in an observation whose keys another program chose."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from dreamformer.interfaces.dialect import Payload
from dreamformer_schemas.base import UserError
from dreamformer_schemas.serving import ArraySpec

STATE = ("state", "states")  # what both protocols call a robot's one vector of readings


def find_fields(
    payload: Payload, fields: Mapping[str, ArraySpec], renamed: Mapping[str, str]
) -> dict[str, Any]:
    """By a field's own name, or else by its last word. `renamed` has a client's key for a field."""
    given = {
        key if inner is None else f"{key}.{inner}": value
        for key, outer in payload.items()
        for inner, value in (outer.items() if isinstance(outer, dict) else [(None, outer)])
    }
    words = [_last_word(name) for name in fields]
    vectors = [name for name, field in fields.items() if len(field.shape) == 1]
    found = {}
    for name, word in zip(fields, words, strict=True):
        akin = {word} if words.count(word) == 1 else set()
        akin |= {*STATE} if vectors == [name] else set()
        keys = (
            [key for key in given if renamed.get(name) in (key, _last_word(key))]
            or [key for key in given if key == name]
            or [key for key in given if key.partition(".")[2] == name]
            or [key for key in given if _last_word(key) in akin]
        )
        if len(keys) != 1:
            raise UserError(
                f"The observation has {len(keys) or 'no'} keys for {name}, among "
                f"{str(list(islice(given, 30)))[:500]}. Send it under that name, or give `serve` "
                f"--rename KEY={name}."
            )
        found[name] = given[keys[0]]
    return found


def _last_word(key: str) -> str:
    return key[max(key.rfind("."), key.rfind("/")) + 1 :]
