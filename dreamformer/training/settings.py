"""What a `train` command runs under. A stage with saved work keeps its settings and its data."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dreamformer.recipes import DEFAULT_RECIPE, load_recipe, override
from dreamformer.run import MANIFEST, RECIPE, REPORT, WEIGHTS, Run, refuse_nested
from dreamformer.run.records import SECTIONS as SECTIONS
from dreamformer.run.records import refuse, refuse_changes, settings_of
from dreamformer.runtime.differences import differences
from dreamformer.runtime.files import read_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import DataRecord, NamedRecipe, RunManifest, StageName


@dataclass(frozen=True)
class RecipeChoice:
    """What the user says about the recipe. Whatever is left out is inherited from the run."""

    recipe: str | None = None
    overrides: Sequence[str] = ()
    steps: int | None = None
    minutes: float | None = None
    seed: int | None = None
    loggers: Sequence[str] = ()

    def applied_to(self, recipe: Recipe, stage: StageName, seeded: Sequence[str]) -> Recipe:
        changes = list(self.overrides)
        if self.steps is not None or self.minutes is not None:
            changes += [f"{stage}.steps={self.steps or 0}", f"{stage}.minutes={self.minutes or 0}"]
        if self.seed is not None:
            changes += [f"{section}.seed={self.seed}" for section in seeded]
        changed = override(recipe, changes)
        loggers: dict[str, Any] = {name: {} for name in self.loggers} | changed.loggers
        return changed.model_copy(update={"loggers": loggers})


def choose_recipe(path: Path, stage: StageName, choice: RecipeChoice, has_data: bool) -> Run:
    """The run as this command would leave it. Nothing is written."""
    if not Run.exists(path) and (stage == "wm" or _begins_with_agent(choice)):
        return _new_run(path, stage, choice, has_data)
    run = Run.open(path)
    return revise(run, stage, choice, [each for each in SECTIONS if run.has_work(each)])


def revise(run: Run, stage: StageName, choice: RecipeChoice, trained: Sequence[StageName]) -> Run:
    """The run under the user's choice, which may not change what the `trained` stages used."""
    named = run if choice.recipe is None else _with_recipe(run, stage, choice.recipe, trained)
    recipe = choice.applied_to(named.recipe, stage, [stage])
    if stage == "agent":
        recipe.check_stage(stage)
    remedy = "Leave these changes out" if named is run else "Leave out --recipe and these changes"
    refuse_changes(run.path, run.recipe, recipe, trained, f"{remedy}, or use another --run.")
    # A trained stage's length, too, is for its own command to change.
    kept: dict[str, Any] = {each: run.config(each) for each in trained if each != stage}
    return replace(named, recipe=recipe.model_copy(update=kept))


def _begins_with_agent(choice: RecipeChoice) -> bool:
    recipe = load_recipe(choice.recipe or DEFAULT_RECIPE, choice.overrides)
    recipe.check_stage("agent")  # or the user would be sent to train a world model in vain
    return recipe.stages[0] == "agent"


def _with_recipe(run: Run, stage: StageName, name: str, trained: Sequence[StageName]) -> Run:
    """The run with a named recipe's sections."""
    named, sections = load_recipe(name), dict(run.recipe)
    sources = dict(run.manifest.recipes)
    registered = not any(Path(each).suffix or "/" in each for each in str(name).split("+"))
    used = {key for each in trained for key in settings_of(run.recipe, each)}
    for each, source in _sources(name, named).items():
        # A registered recipe is known by its name, since a release may change what it says.
        same = source.digest == sources[each].digest or (registered and name == sources[each].name)
        if same and used.intersection(SECTIONS[each]):
            continue  # it is the recipe that they were trained from, so any --set stays
        if (stage, each) == ("wm", "agent") and each in trained:
            continue  # the agent may have come from another recipe than the world model
        if each in trained and each not in named.stages:
            continue  # an agent that needs no world model leaves the run's alone
        sources[each] = source
        for key in SECTIONS[each]:
            if not hasattr(named, key):
                sections.pop(key, None)
                continue
            section = getattr(named, key)
            if hasattr(sections.get(key), "seed") and "seed" not in section.model_fields_set:
                section = section.model_copy(update={"seed": sections[key].seed})
            sections[key] = section
    if sources != run.manifest.recipes:
        sections["eval"] = named.eval
    sections["loggers"] = run.recipe.loggers | named.loggers
    return replace(run, manifest=RunManifest(recipes=sources), recipe=Recipe(**sections))


def _new_run(path: Path, stage: StageName, choice: RecipeChoice, has_data: bool) -> Run:
    refuse_occupied(path)
    if has_data and choice.recipe is None:
        raise UserError(
            "A new run on your own --data must name its recipe: --recipe paper for the paper's "
            "model, or see `dreamformer plugins` for the others."
        )
    name = choice.recipe or DEFAULT_RECIPE
    base = load_recipe(name)
    recipe = choice.applied_to(base, stage, ["collect", *{*base.stages, "agent"}])
    return Run(path, RunManifest(recipes=_sources(name, base)), recipe)


def _sources(name: str, recipe: Recipe) -> dict[StageName, NamedRecipe]:
    sources = {}
    for stage, sections in SECTIONS.items():
        # Without defaults, so that a release which adds a setting changes no hash.
        given = recipe.model_dump(mode="json", include=set(sections), exclude_defaults=True)
        digest = hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()
        sources[stage] = NamedRecipe(
            name="+".join(Path(each).name for each in str(name).split("+")), digest=digest
        )
    return sources


def refuse_occupied(path: Path) -> None:
    """Refuse a folder in which a new run would overwrite something, or be part of another."""
    refuse_nested(path)
    taken = [name for name in (MANIFEST, RECIPE, REPORT, *SECTIONS) if (path / name).exists()]
    if taken and not _died_while_starting(path):
        raise UserError(
            f"{path} is not a run, but already holds {', '.join(taken)}. Use another --run."
        )


def _died_while_starting(path: Path) -> bool:
    try:
        read_json(path / MANIFEST, RunManifest)
    except (UserError, OSError):
        return False
    return not any(path.glob(f"*/{WEIGHTS}"))


def refuse_other_data(run: Run, stage: StageName, new: DataRecord) -> None:
    if run.has_work(stage) and (own := run.stage(stage)):
        keys = {"fingerprint", "training_frames", "spec", "origin"}
        if own.data.scenes and not own.data.stated_scenes:  # a statement may come late, or change
            keys.add("scenes")
        old, problem = own.data, f"{run.path} was trained on other data:"
    elif stage != run.recipe.stages[0]:
        keys = {"spec", "origin"}
        old, problem = run.trained("wm").data, f"This data does not fit the model of {run.path}:"
    else:
        return
    if old.frame_rate and new.frame_rate:
        keys.add("frame_rate")
    essences = (each.model_copy(update={"spec": each.spec.essence()}) for each in (old, new))
    before, after = (record.model_dump(mode="json", include=keys) for record in essences)
    remedy = "Leave out --data and --split to use the run's, or use another --run."
    refuse(problem, differences(before, after), remedy)
