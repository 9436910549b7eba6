"""The settings that each stage trains with. Once it has saved work, they do not change."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import JsonValue, ValidationError

from dreamformer.runtime.differences import differences, spell_out
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import StageName

Settings = dict[str, JsonValue]  # sections of a recipe
Changes = dict[str, tuple[Any, Any]]  # a dotted key -> its value before and after

SECTIONS: dict[StageName, tuple[str, ...]] = {
    "wm": ("collect", "data", "tokenizer", "sequence_model", "decoder", "wm"),
    "agent": ("language", "reward", "agent"),
}
"""The sections that belong to each stage."""


def settings_of(recipe: Recipe, stage: StageName) -> Settings:
    """The stage's own sections, and those of the other's that it depends on."""
    others: Iterable[str]
    if stage == "wm":
        others = ["language"] if recipe.text_tokens else []
    else:
        others = ["collect", "data", *recipe.agent.uses]
    return recipe.model_dump(mode="json", include={*SECTIONS[stage], *others})


def changes_from(recorded: Settings, recipe: Recipe) -> Changes:
    """Where `recipe` departs from a stage's settings, but for those that are adjustable."""
    before = dict(recorded)
    for key, section in recipe:
        if key in recorded and section is not None:
            with suppress(ValidationError):  # then it is another part's, and differs by its name
                # This gives a setting that is newer than the record its default.
                before[key] = section.model_validate(recorded[key]).model_dump(mode="json")
    after = recipe.model_dump(mode="json", include=set(recorded))
    free = {f"{key}.{name}" for key, part in recipe.parts().items() for name in part.adjustable}
    changes = differences(before, after).items()
    return {key: pair for key, pair in changes if ".".join(key.split(".")[:2]) not in free}


def refuse_changes(
    run: Path, before: Recipe, after: Recipe, stages: Iterable[StageName], remedy: str
) -> None:
    """Refuse a recipe under which these stages would not be what they are."""
    recorded = {key: value for s in stages for key, value in settings_of(before, s).items()}
    refuse(f"{run} was trained with other settings:", changes_from(recorded, after), remedy)


def refuse_edits(file: Path, recipe: Recipe, records: Mapping[StageName, Settings]) -> None:
    """Refuse a run's recipe file if it no longer says what the stages were trained with."""
    changes: Changes = {}
    for recorded in records.values():
        changes |= changes_from(recorded, recipe)
    refuse(
        f"{file} has been edited, and the run was trained with other settings:",
        changes,
        "Put the run's values back. To train with the new ones, give a copy of this file as "
        "--recipe to another --run.",
    )


def refuse(problem: str, changes: Changes, remedy: str) -> None:
    if lines := spell_out(changes, "in the run", "now"):
        raise UserError("\n  ".join([problem, *lines]) + f"\n{remedy}")
