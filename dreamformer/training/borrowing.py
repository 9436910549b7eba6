"""Starting a run from another's world model, so that several agents share one."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from dreamformer.run import LATENTS, STAGE, WEIGHTS, Run
from dreamformer.runtime.files import digest
from dreamformer.runtime.locks import locked
from dreamformer.training.loop import is_finished
from dreamformer.training.settings import RecipeChoice, choose_recipe, refuse_occupied
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import StageManifest, StageName


def borrow_world_model(
    path: Path, lender_path: Path, stage: StageName, choice: RecipeChoice
) -> None:
    """Make `path` a run with copies of the lender's recipe and world model, and no agent.

    Nothing changes if that has been done, so the command that began a run also resumes it.
    """
    source = str(lender_path.resolve())
    if Run.exists(path) and _is_copy(Run.open(path), lender_path):
        return
    lender = Run.open(lender_path)
    manifest = lender.trained("wm")
    if not is_finished(lender, "wm"):
        raise UserError(
            f"The world model of {lender_path} has not finished training. Run `dreamformer "
            f"train wm --run {lender_path}` first."
        )
    paths = tuple(str(lender_path.resolve() / each) for each in manifest.data.paths)
    data = manifest.data.model_copy(update={"paths": paths})
    manifest = manifest.model_copy(update={"data": data, "borrowed_from": source})
    _rehearse(lender, manifest, stage, choice)
    with locked(path / ".borrow.lock"):  # every process of a distributed run comes here
        run = Run(path, lender.manifest, lender.recipe)
        own = run.stage("wm")
        begun = own is not None and own.borrowed_from == source
        if Run.exists(path):
            if begun:
                return
            raise UserError(
                f"{path} has a world model that is not from {lender_path}. Leave out "
                "--world-model to go on with it, or use another --run."
            )
        if not begun:
            refuse_occupied(path)
        run.save_stage("wm", manifest)  # first, as the mark of a copy that may be taken up again
        left_out = shutil.ignore_patterns(LATENTS, STAGE, ".*")
        shutil.copytree(lender_path / "wm", path / "wm", ignore=left_out, dirs_exist_ok=True)
        (path / "agent" / LATENTS).mkdir(parents=True, exist_ok=True)
        for cache in (lender_path / "agent" / LATENTS).glob("[!.]*.npy"):
            shutil.copy(cache, path / "agent" / LATENTS)
        run.save("wm", manifest)


def _is_copy(run: Run, lender: Path) -> bool:
    """By the lender's place, or if that has moved, by its weights."""
    own, theirs = run.stage("wm"), lender / "wm" / WEIGHTS
    if not (own and own.borrowed_from):
        return False
    if own.borrowed_from == str(lender.resolve()):
        return True
    return theirs.exists() and digest(theirs) == digest(run.weights("wm"))


def _rehearse(lender: Run, manifest: StageManifest, stage: StageName, choice: RecipeChoice) -> None:
    """Refuse settings that the copy would refuse, before there is one."""
    with TemporaryDirectory() as scratch:
        Run(Path(scratch), lender.manifest, lender.recipe).save("wm", manifest)
        Path(scratch, "wm", WEIGHTS).touch()
        try:
            choose_recipe(Path(scratch), stage, choice, has_data=False)
        except UserError as error:
            raise UserError(str(error).replace(scratch, str(lender.path))) from None
