"""Instructions in the user's own words, in place of a benchmark's."""

import hashlib
import json
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dreamformer.interfaces.policy import LONGEST_TEXT
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import Wording

LARGEST_FILE = 1_000_000  # bytes
FORM = 'Write it as {"TASK": "a sentence", "OTHER_TASK": ["a sentence", "another"]}.'


def read_sentences(path: Path, tasks: Collection[str]) -> dict[str, Wording]:
    if not path.is_file():
        raise UserError(f"--sentences {path}: there is no such file.")
    if path.stat().st_size > LARGEST_FILE:
        raise UserError(f"{path} is too large for a file of sentences. The limit is 1 MB.")
    try:
        given = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} cannot be read as JSON in UTF-8 ({error}). {FORM}") from None
    if not (given and isinstance(given, dict)):
        raise UserError(f"{path} names no task. {FORM}")
    for task in sorted(given.keys() - tasks):
        raise UserError(
            f"{path} names the task {task!r}, which this benchmark lacks. {suggest(task, tasks)}"
        )
    return {task: _wording(given[task], f"In {path}, {task}") for task in sorted(given)}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{key} is there {count} times")
    return dict(pairs)


def _wording(given: Any, where: str) -> Wording:
    texts = given if isinstance(given, list) else [given]
    if not (texts and all(isinstance(text, str) and text.strip() for text in texts)):
        raise UserError(f"{where} has a blank, or something that is not a sentence. {FORM}")
    if (longest := max(map(len, texts))) > LONGEST_TEXT:
        raise UserError(
            f"{where} has a sentence of {longest:,} characters. The limit is {LONGEST_TEXT}."
        )
    tidy = tuple(" ".join(text.split()) for text in texts)
    if odd := [c for c in "".join(tidy) if unicodedata.category(c) in ("Cc", "Cs")]:
        raise UserError(f"{where} has the character {odd[0]!a}, which is not text. Remove it.")
    return tidy if len(tidy) > 1 else tidy[0]


def sentences_hash(sentences: Mapping[str, Wording]) -> str:
    return hashlib.sha256(json.dumps(sentences, sort_keys=True).encode()).hexdigest()[:12]


def sentence_departures(given: Collection[str], tasks: Collection[str]) -> tuple[str, ...]:
    if not given:
        return ()
    count = len({*given} & {*tasks})
    return (f"--sentences gives the words for {count} of its {len(tasks)} tasks",)


def sentence_at(wording: Wording, chain: int, position: int) -> str:
    """The draw ignores the seed, so that every policy is told the same in the same chain."""
    if isinstance(wording, str):
        return wording
    return wording[np.random.default_rng([chain, position]).integers(len(wording))]
