"""Our own instructions for the 34 tasks: many for labelling play, and one kept for evaluation."""

import tomllib
from importlib.resources import files
from itertools import product

_FILLERS = {"colour": ("red", "blue", "pink"), "side": ("left", "right")}


def _read() -> tuple[dict[str, tuple[str, ...]], dict[str, str]]:
    tables = tomllib.loads((files(__package__) / "sentences.toml").read_text(encoding="utf-8"))
    training, evaluation = {}, {}
    for (name, table), values in product(tables.items(), product(*_FILLERS.values())):
        words = dict(zip(_FILLERS, values, strict=True))
        task = name.format(**words)
        training[task] = tuple(sentence.format(**words) for sentence in table["training"])
        evaluation[task] = table["evaluation"].format(**words)
    return training, evaluation


TRAINING, EVALUATION = _read()
