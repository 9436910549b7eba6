"""Our own instructions for the 34 tasks: many for labelling play, and one kept for evaluation."""

import hashlib
import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from itertools import product
from random import Random
from typing import Any

DRAWS = 600  # for each task. Short sentences come up more than once, as they do in speech
COMMAND_SHARE = 0.8

_FILLERS = {"colour": ("red", "blue", "pink"), "side": ("left", "right")}
_CHOICE = re.compile(r"\(([^()]*)\)|<(\w+)>")
_SPARE_SPACE = re.compile(r" +(?=[ ,.!?]|$)")


def digest(sentence: str) -> str:
    """The same for sentences that differ only in articles, punctuation and the order of words."""
    words = [word for word in re.findall("[a-z]+", sentence.lower()) if word not in ("a", "the")]
    return hashlib.sha256(" ".join(sorted(words)).encode()).hexdigest()[:10]


def _tasks(tables: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], dict[str, str]]]:
    for (name, table), values in product(tables.items(), product(*_FILLERS.values())):
        words = dict(zip(_FILLERS, values, strict=True))
        yield name.format(**words), table, words


_FILE = tomllib.loads((files(__package__) / "sentences.toml").read_text(encoding="utf-8"))
_PHRASES, _CALVINS = _FILE.pop("phrases"), _FILE.pop("withheld").split()
_TASKS = {task: (table, words) for task, table, words in _tasks(_FILE)}

EVALUATION: dict[str, str] = {
    task: table["evaluation"].format(**words) for task, (table, words) in _TASKS.items()
}
WITHHELD = frozenset({*_CALVINS, *map(digest, EVALUATION.values())})


def _expand(pattern: str, rng: Random) -> str:
    def choose(found: re.Match[str]) -> str:
        options: list[str] = _PHRASES[found[2]] if found[2] else found[1].split("|")
        return options[int(rng.random() * len(options))]

    changes = 1
    while changes:
        pattern, changes = _CHOICE.subn(choose, pattern)
    return _SPARE_SPACE.sub("", pattern)


@cache
def _draw(task: str) -> tuple[str, ...]:
    """Only `random()` is used, since Python keeps its sequence from one version to the next."""
    (table, words), rng = _TASKS[task], Random(task)
    drawn: list[str] = []
    while len(drawn) < DRAWS:
        command = rng.random() < COMMAND_SHARE
        patterns = table["commands" if command else "remarks"]
        bare = _expand(patterns[int(rng.random() * len(patterns))].format(**words), rng)
        sentence = _expand("<request>", rng).replace("%", bare) if command else bare
        if WITHHELD.isdisjoint(map(digest, {bare, sentence})):
            drawn.append(sentence)
    return tuple(drawn)


class _Training(Mapping[str, tuple[str, ...]]):
    """Drawn when first asked for, since an evaluation needs none."""

    def __getitem__(self, task: str) -> tuple[str, ...]:
        return _draw(task)

    def __iter__(self) -> Iterator[str]:
        return iter(_TASKS)

    def __len__(self) -> int:
        return len(_TASKS)


TRAINING = _Training()
