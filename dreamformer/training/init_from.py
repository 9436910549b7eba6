"""Starting a run from another's world model, so that several agents share one."""

import shutil
from pathlib import Path

from dreamformer.run import LATENTS, STAGE, WEIGHTS, Run, refuse_nested
from dreamformer.run.saving import save, save_record
from dreamformer.runtime.files import digest
from dreamformer.runtime.locks import locked
from dreamformer.training.preparing import finished_world_model
from dreamformer.training.settings import RecipeChoice, refuse_occupied, revise
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import StageName


def init_from(path: Path, source_path: Path, stage: StageName, choice: RecipeChoice) -> None:
    """Make `path` a run with copies of the source's recipe and world model, and no agent.

    Nothing changes if that has been done, so the command that began a run also resumes it.
    """
    if not Run.exists(path):
        refuse_nested(path)
    elif _is_copy(Run.open(path), source_path):
        return
    source, place = Run.open(source_path), source_path.resolve()
    manifest = finished_world_model(source)
    revise(source, stage, choice, trained=["wm"])  # what the copy would refuse, before there is one
    paths = tuple(str(place / each) for each in manifest.data.paths)
    data = manifest.data.model_copy(update={"paths": paths})
    manifest = manifest.model_copy(update={"data": data, "borrowed_from": str(place)})
    with locked(path / ".init.lock"):  # every process of a distributed run comes here
        run = Run(path, source.manifest, source.recipe)
        own = run.stage("wm")
        begun = own is not None and own.borrowed_from == str(place)
        if Run.exists(path):
            if begun:
                return
            raise UserError(
                f"{path} has a world model that is not from {source_path}. Leave out "
                "--world-model to go on with it, or use another --run."
            )
        if not begun:
            refuse_occupied(path)
        save_record(run, "wm", manifest)  # first, as the mark of a copy that may be taken up again
        left_out = shutil.ignore_patterns(LATENTS, STAGE, ".*")
        shutil.copytree(source_path / "wm", path / "wm", ignore=left_out, dirs_exist_ok=True)
        (path / "agent" / LATENTS).mkdir(parents=True, exist_ok=True)
        for cache in (source_path / "agent" / LATENTS).glob("[!.]*.npy"):
            shutil.copy(cache, path / "agent" / LATENTS)
        save(run, "wm", manifest)


def _is_copy(run: Run, source: Path) -> bool:
    """By the source's place, or if that has moved, by its weights."""
    own, theirs = run.stage("wm"), source / "wm" / WEIGHTS
    if not (own and own.borrowed_from):
        return False
    if own.borrowed_from == str(source.resolve()):
        return True
    return theirs.exists() and digest(theirs) == digest(run.weights("wm"))
