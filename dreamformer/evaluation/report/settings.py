"""The settings in which runs differ."""

import json
from collections.abc import Mapping

from pydantic import JsonValue

from dreamformer.run import NOUNS, Run
from dreamformer.runtime.differences import leaves


def differing(runs: Mapping[str, Run]) -> dict[str, dict[str, JsonValue]]:
    """Each run's value, by dotted key. A run whose parts lack a setting is left out there.

    A setting that only one part has is no difference: the part's `name` is.
    """
    flat = {name: dict(leaves(_settings(run))) for name, run in runs.items()}
    found = {}
    for key in dict.fromkeys(key for settings in flat.values() for key in settings):
        values = {name: settings[key] for name, settings in flat.items() if key in settings}
        lacking = [runs[name] for name in runs if name not in values]
        unlike = len({json.dumps(value) for value in values.values()}) > 1
        alike = {_part(runs[name], key) for name in values} - {None}
        if unlike or any(key.endswith(".name") or _part(run, key) in alike for run in lacking):
            found[key] = values
    return dict(sorted(found.items()))


def as_text(value: JsonValue) -> str:
    """As `--set` takes it."""
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _settings(run: Run) -> dict[str, JsonValue]:
    settings: dict[str, JsonValue] = run.recipe.model_dump(mode="json", exclude={"loggers"})
    for stage, noun in NOUNS.items():
        if record := run.stage(stage):
            data = record.data
            settings[f"{noun}'s data"] = f"{data.training_frames:,} frames, {data.fingerprint[:8]}"
    return settings


def _part(run: Run, key: str) -> str | None:
    """The name of the part that the key's section holds; the section's own, if it holds none."""
    section = key.partition(".")[0]
    if section not in dict(run.recipe) or getattr(run.recipe, section) is None:
        return None
    return getattr(getattr(run.recipe, section), "name", section)
