"""Recording that a stage trains. The other stage's command may be doing the same."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tomli_w

from dreamformer.run import MANIFEST, NOUNS, RECIPE, STAGE, Run
from dreamformer.run.exports import is_export
from dreamformer.run.hub import is_address
from dreamformer.run.records import SECTIONS, changes_from, refuse_changes, settings_of
from dreamformer.runtime.files import replacing, write_json
from dreamformer.runtime.locks import locked
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import RunManifest, StageManifest, StageName


@contextmanager
def stage_lock(run: Path, stage: StageName) -> Iterator[None]:
    """Held while a stage trains. It ends with its process."""
    if is_address(run) or is_export(run):
        raise UserError(
            f"{run} is an export, which cannot be trained further. Start another --run, with its "
            f"{RECIPE} as --recipe or its folder as --world-model."
        )
    busy = (
        f"Another process is training the {NOUNS[stage]} of {run}. Wait for it, stop it, or use "
        "another --run."
    )
    with locked(run / f".{stage}.lock", busy, wait=1):
        yield


def save(run: Run, stage: StageName, manifest: StageManifest) -> None:
    """Write the stage's record, and of the recipe only what is its own or its command changed."""
    other: StageName = "agent" if stage == "wm" else "wm"
    with locked(run.path / ".recipe.lock"), ExitStack() as held:
        if Run.exists(run.path):
            now = Run.open(run.path)
            run = _merged(run, now, stage)
            theirs = now.stage(other)
            if now.has_work(other):
                remedy = "Leave these changes out, or use another --run."
                refuse_changes(run.path, now.recipe, run.recipe, [other], remedy)
            elif theirs and changes_from(settings_of(now.recipe, other), run.recipe):
                held.enter_context(stage_lock(run.path, other))  # its first save may be to come
        else:
            now, theirs = run, None
        write_json(run.path / MANIFEST, RunManifest(recipes=run.manifest.recipes))
        if theirs and not theirs.settings:
            save_record(now, other, upgraded(now, theirs))
        save_record(run, stage, manifest)
        # Last, so that a run exists only once it says what data it trains on.
        with replacing(run.path / RECIPE) as scratch:
            table = run.recipe.model_dump(mode="json", exclude_none=True)
            scratch.write_text(tomli_w.dumps(table), encoding="utf-8")


def save_record(run: Run, stage: StageName, manifest: StageManifest) -> None:
    (run.path / stage).mkdir(exist_ok=True)
    record = manifest.model_copy(update={"settings": settings_of(run.recipe, stage)})
    write_json(run.path / stage / STAGE, record)


def _merged(run: Run, now: Run, stage: StageName) -> Run:
    """`run`, with whatever has been written since it was read."""
    then = run.opened or run
    before = dict(then.recipe)
    # It must keep what it depends on, but the other stage may change what is adjustable there.
    moved = {key.split(".")[0] for key in changes_from(settings_of(run.recipe, stage), now.recipe)}
    kept = {*SECTIONS[stage], *moved}
    sections = {key: value for key, value in run.recipe if key in kept or value != before.get(key)}
    recipes = {
        each: source
        for each, source in run.manifest.recipes.items()
        if each == stage or source != then.manifest.recipes[each]
    }
    manifest = RunManifest(recipes=now.manifest.recipes | recipes)
    theirs = {key: value for key, value in now.recipe if key not in SECTIONS[stage]}
    return Run(run.path, manifest, Recipe(**theirs | sections))


def upgraded(run: Run, manifest: StageManifest) -> StageManifest:
    """A record of format version 1, with what could no longer be told after further training."""
    state = run.agents_world_model(manifest) if manifest.world_model else None
    return manifest.model_copy(update={"world_model_state": state})
