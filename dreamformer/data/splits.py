"""The splits that benchmarks offer, and the scenes of which they are made."""

import re
from collections.abc import Sequence

from dreamformer.registry import installed
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import BenchmarkConfig
from dreamformer_schemas.split import Split


def scene_letters(text: str) -> set[str]:
    """Read scenes as people type them: `ABC`, `a, b, c`."""
    return set(text.upper()) - set(", ")


def splits_of(simulator: str | None) -> tuple[Split, ...]:
    """The simulator's own. Where it has none, or there is none, those of every benchmark."""
    parts = installed().of_kind(BenchmarkConfig.kind)
    configs = (part.config.model_construct(name=part.name) for part in parts)
    offered = {each.name: each.splits() for each in configs if isinstance(each, BenchmarkConfig)}
    every = tuple(dict.fromkeys(split for splits in offered.values() for split in splits))
    return offered.get(simulator or "") or every


def find_split(text: str, simulator: str | None = None) -> Split:
    """Read a split as people type it, or as its folder is named: `ABC->D`, `task_ABC_D`."""
    name = "-".join(word for word in re.findall(r"[a-z0-9]+", text.lower()) if word != "task")
    known = {split.name: split for split in splits_of(simulator)}
    if name not in known:
        raise UserError(f"There is no split {text!r}. Use one of {', '.join(known)}.")
    return known[name]


def fitting_split(scenes: str | None, simulator: str | None) -> str | None:
    """The name of the split that trains on exactly these scenes, given as sorted letters."""
    return next((s.name for s in splits_of(simulator) if s.training_scenes == scenes), None)


def default_split(simulator: str, scenes: Sequence[str]) -> Split | None:
    """The first that can be collected in a simulator with these scenes."""
    return next((s for s in splits_of(simulator) if set(s.training_scenes) <= set(scenes)), None)
