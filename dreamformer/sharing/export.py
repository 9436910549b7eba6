"""`export`: what acting and dreaming need of a run, in the layout of a model on Hugging Face."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.loading import load_language
from dreamformer.recipes import override
from dreamformer.registry import installed
from dreamformer.run import NOUNS, PROGRESS, REPORT, STAGE, WEIGHTS, Run
from dreamformer.run.exports import BUNDLED
from dreamformer.run.hub import is_address
from dreamformer.run.layout import ABSENT_DATA, CLIPS, CONFIG, JUDGES, REFERENCE, WORLD_MODEL
from dreamformer.run.records import refuse_changes
from dreamformer.run.reference import kept_sentences
from dreamformer.run.saving import upgraded
from dreamformer.runtime.arrays import read_arrays, write_arrays
from dreamformer.runtime.differences import leaves
from dreamformer.runtime.disks import writing
from dreamformer.runtime.files import digest, write_json
from dreamformer.runtime.weights import step_of
from dreamformer.sharing.card import CARD, card, scores_of
from dreamformer.sharing.clips import MOST, write_clips
from dreamformer.sharing.portable import refuse_places, write_recipe
from dreamformer.training.settings import refuse_other_data
from dreamformer_schemas.base import UserError
from dreamformer_schemas.export import ExportConfig, ExportSummary
from dreamformer_schemas.results import ReferenceHeader
from dreamformer_schemas.run import NamedRecipe, StageName

# What commands add to an export may hold local paths, and `hf upload` leaves these out.
RESULTS = ("eval/", "dreams/", "rollouts/", "imports/", "diagnosis.json", REPORT, ABSENT_DATA)


def export(
    run_path: Path | str,
    out: Path | str,
    *,
    clips: int = 4,
    checkpoint: int | None = None,
    license: str | None = None,
    data: DataChoice | None = None,
    overrides: Sequence[str] = (),
) -> ExportSummary:
    """Write a run's latest weights, or its agent's snapshot, to a new or empty folder.

    With no `clips`, it holds no picture of the data. `data` may name a copy of that.
    """
    if not 0 <= clips <= MOST:
        raise UserError(f"--clips {clips}: give 0 to {MOST}.")
    if license is not None and not re.fullmatch(r"[a-z][a-z0-9.-]{0,60}", license):
        raise UserError("--license takes an identifier of the Hub's, such as mit or cc-by-4.0.")
    run, out, data = _open(Path(run_path), overrides), Path(out), data or DataChoice()
    stages = [stage for stage in NOUNS if (run.path / stage / WEIGHTS).is_file()]
    run.weights("agent" if checkpoint is not None else (stages or run.recipe.stages[:1])[-1])
    with _filling(out) as folder:
        for stage in stages:
            _write_stage(run, stage, folder, checkpoint if stage == "agent" else None, clips > 0)
        if (judges := run.path / JUDGES).is_dir():
            shutil.copytree(judges, folder / JUDGES, ignore=shutil.ignore_patterns(".*"))
        count = _write_clips(run, data, clips, folder) if clips and "wm" in stages else 0
        config = _write_config(run, stages[-1], folder)
        exported = Run.open(folder)
        scores = scores_of(run.path, exported) if "agent" in stages else []
        (folder / CARD).write_text(card(exported, config, scores, license), encoding="utf-8")
        (folder / ".gitignore").write_text("".join(f"/{name}\n" for name in RESULTS))
        recorded = [run.path / path for s in stages for path in run.trained(s).data.paths]
        refuse_places(folder, [Path.home(), run.path, *recorded, *data.paths])
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    return ExportSummary(
        folder=str(out), stages=tuple(stages), clips=count, scores=len(scores), bytes=size
    )


def _open(path: Path, overrides: Sequence[str]) -> Run:
    run = Run.read(path)
    if run.exported:
        raise UserError(f"{run.path} is an export already. Share that folder as it is.")
    recipe = override(run.recipe, overrides)
    trained = [stage for stage in NOUNS if run.has_work(stage)]
    refuse_changes(run.path, run.recipe, recipe, trained, "Leave these changes out.")
    if recipe.language != run.recipe.language:
        for stage in trained:
            load_language(recipe, run.trained(stage).language_model)
    return replace(run, recipe=recipe)


@contextmanager
def _filling(out: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose content moves into `out` once all of it is there."""
    if is_address(out):
        raise UserError(
            "--out is a folder. Export to one, and then use `hf upload OWNER/NAME DIR`."
        )
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists, and is left as it is. Give --out a new or empty folder.")
    existed, scratch = out.exists(), out / ".unfinished-export"
    scratch.mkdir(parents=True)  # of two commands at once, one fails here
    try:
        with writing(out):
            yield scratch
        for entry in sorted(scratch.iterdir(), key=lambda entry: entry.name == CONFIG):
            entry.rename(out / entry.name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):  # it is empty only after a failure
            if not existed:
                out.rmdir()


def _write_stage(
    run: Run, stage: StageName, out: Path, checkpoint: int | None, with_frames: bool
) -> None:
    (folder := out / stage).mkdir()
    manifest, progress = upgraded(run, run.trained(stage)), run.progress(stage)
    weights = (out if stage == "agent" else folder) / WEIGHTS
    shutil.copyfile(run.weights(stage, checkpoint), weights)
    for file in (run.path / stage).glob("[!.]*.safetensors"):
        if file.name not in (WEIGHTS, REFERENCE, WORLD_MODEL):
            shutil.copyfile(file, folder / file.name)
    if manifest.world_model and not _has_digest(out / "wm" / WEIGHTS, manifest.world_model):
        shutil.copyfile(run.agent_world_model, folder / WORLD_MODEL)
        if not _has_digest(folder / WORLD_MODEL, manifest.world_model):
            raise UserError(f"{run.agent_world_model} is damaged. Restore it from a copy.")
    if with_frames and run.reference(stage).exists():
        write_arrays(folder / REFERENCE, *read_arrays(run.reference(stage), ReferenceHeader))
    else:
        sentences = kept_sentences(run.reference(stage))  # a benchmark may take its own from these
        header = ReferenceHeader(cameras=(), scenes=(), sentences=sentences)
        write_arrays(folder / REFERENCE, {}, header)
    records = {"data": manifest.data, "world_model_data": manifest.world_model_data}
    absent = {k: v and v.model_copy(update={"paths": (ABSENT_DATA,)}) for k, v in records.items()}
    local = dict.fromkeys(("settings", "borrowed_from"))
    write_json(folder / STAGE, manifest.model_copy(update=absent | local))
    write_json(folder / PROGRESS, progress.model_copy(update={"step": step_of(weights)}))


def _has_digest(path: Path, expected: str) -> bool:
    return path.exists() and digest(path) == expected


def _write_clips(run: Run, choice: DataChoice, count: int, out: Path) -> int:
    try:
        source, record = choose_data(run.path, choice, run.trained("wm").data)
        refuse_other_data(run, "wm", record)
    except UserError as error:
        raise UserError(f"{error} With --clips 0, the export needs no data.") from error
    return write_clips(source, count, out / CLIPS)


def _write_config(run: Run, last: StageName, out: Path) -> ExportConfig:
    table, left_out = write_recipe(run.recipe, out)
    manifest, bundled = run.trained(last), dict(leaves(table["language"])).values()
    files = sorted(file for file in out.rglob("*") if file.is_file())
    config = ExportConfig(
        recipes={stage: _public(each) for stage, each in run.manifest.recipes.items()},
        spec=manifest.data.spec,
        scaling=manifest.scaling,
        action_repeat=manifest.data.origin.action_repeat,
        language_model=tuple(each for each in bundled if str(each).startswith(BUNDLED))
        or run.recipe.language.pretrained(),
        simulator_settings=left_out,
        files={file.relative_to(out).as_posix(): digest(file) for file in files},
    )
    write_json(out / CONFIG, config)
    return config


def _public(recipe: NamedRecipe) -> NamedRecipe:
    """The name of a user's own file is left out."""
    known = {path.stem for path, _ in installed().recipes}
    names = [name if name in known else "custom" for name in recipe.name.split("+")]
    return recipe.model_copy(update={"name": "+".join(names)})
