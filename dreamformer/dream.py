"""Open-loop prediction beside the truth (Fig. 4)."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dreamformer.data.scaling import Normalised
from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.data.store import Store
from dreamformer.dreaming.clips import anywhere, at_labels
from dreamformer.dreaming.curves import ErrorCurves
from dreamformer.dreaming.dreamer import Dreamer
from dreamformer.dreaming.futures import futures_of
from dreamformer.dreaming.pictures import Clip, filmstrip, movie
from dreamformer.dreaming.prediction import interpolate
from dreamformer.dreaming.settings import DreamSettings
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.recipes import override
from dreamformer.run import DECODER, NOUNS, Run
from dreamformer.run.layout import CLIPS
from dreamformer.run.length import is_finished
from dreamformer.run.records import refuse_changes
from dreamformer.runtime.files import replacing
from dreamformer.runtime.images import write_video
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION
from dreamformer_schemas.dream import DreamResult
from dreamformer_schemas.run import DataRecord

__all__ = ["DreamSettings", "dream"]

FPS = 15

log = logging.getLogger(__name__)


def dream(
    path: Path | str,
    settings: DreamSettings | None = None,
    data: DataChoice | None = None,
    *,
    device: str = "auto",
) -> DreamResult:
    """Dream on held-out clips if the data has any, and save a picture and a video in the run."""
    settings = settings or DreamSettings()
    run = _open_run(path, settings)
    choice = data or DataChoice()
    own_clips = run.exported and not choice.paths
    source, record = _open_clips(run) if own_clips else _open_data(run, choice)
    context, horizon = settings.lengths(run, source.index)
    first = max(context, 1)  # with no context, the first frame is only what moves are seen against
    count = max(settings.clips, settings.scored)
    if settings.labels:
        clips = at_labels(source.index, count, first, horizon, settings.seed)
    else:
        clips = anywhere(source.index, count, first + horizon, settings.seed)
    dreamer = Dreamer(run, settings, device)

    source = Normalised(source, dreamer.model.scaling)
    shown: list[Clip] = []
    curves = {
        c: ErrorCurves(c, first, settings.region) for c in run.recipe.tokenizer.views(record.spec)
    }
    fields, length = run.recipe.tokenizer.fields(record.spec), first + horizon
    for truth, futures in futures_of(dreamer, settings, source, fields, clips, context, length):
        for errors in curves.values():
            errors.add(truth, futures)
        for row in range(min(len(truth[ACTION]), settings.clips - len(shown))):
            titles = settings.texts or [clips.labels[len(shown)].text if clips.labels else "model"]
            rows = [("truth", truth), *((title, futures[i]) for i, title in enumerate(titles))]
            shown.append([(title, {c: views[c][row] for c in curves}) for title, views in rows])

    name = f"step{dreamer.step}-{record.fingerprint[:6]}-{context}+{horizon}x{len(shown)}"
    picture = run.dreams / f"{name}-seed{settings.seed}{_mark(settings)}.png"
    _save(picture, shown, context, dreamer, settings)
    return DreamResult(
        picture=str(picture),
        video=str(picture.with_suffix(".mp4")),
        held_out=clips.held_out,
        clips=len(clips.starts),
        psnr={camera: errors.summary() for camera, errors in curves.items()},
        ahead={camera: errors.ahead() for camera, errors in curves.items()},
    )


def _open_run(path: Path | str, settings: DreamSettings) -> Run:
    run = Run.open(path)
    recipe = override(run.recipe, settings.overrides)
    refuse_changes(run.path, run.recipe, recipe, NOUNS, "Leave these changes out.")
    run.weights("wm")
    if not is_finished(run, "wm"):
        log.warning("The world model has not finished training.")
    if settings.doublings and DECODER in run.progress("wm").untrained():
        raise UserError(
            "--interpolate needs the video decoder, which has had no updates. Run `dreamformer "
            f"train wm --run {run.path}` first."
        )
    settings.check(run)
    return replace(run, recipe=recipe)


def _open_data(run: Run, choice: DataChoice) -> tuple[DataSource, DataRecord]:
    trained = run.trained("wm").data
    inherited = trained.model_copy(update={"split": None}) if choice.paths else trained
    source, record = choose_data(run.path, choice, inherited)
    run.recipe.state(record.spec)  # --set may have changed it
    ours, theirs = trained.spec, record.spec
    if (ours.cameras, ours.action_size) != (theirs.cameras, theirs.action_size):
        raise UserError(
            f"This data has cameras {theirs.cameras} and {theirs.action_size} actions, but the "
            f"model takes {ours.cameras} and {ours.action_size}. See `data import --resize`."
        )
    return source, record


def _open_clips(run: Run) -> tuple[DataSource, DataRecord]:
    if not (run.path / CLIPS).exists():
        raise UserError(f"{run.path} was exported with no clips. Name some data with --data.")
    return Store(run.path / CLIPS), run.trained("wm").data


def _mark(settings: DreamSettings) -> str:
    """Tells apart the files of dreams that differ in more than their names say."""
    rest = replace(settings, context=None, horizon=None, clips=2, seed=0)
    rest = replace(rest, texts=tuple(rest.texts), overrides=tuple(rest.overrides))
    return f"-{hashlib.sha256(repr(rest).encode()).hexdigest()[:8]}" * (rest != DreamSettings())


def _save(
    picture: Path, clips: Sequence[Clip], context: int, dreamer: Dreamer, settings: DreamSettings
) -> None:
    def smooth(views: Frames) -> Frames:
        batch = {camera: frames[None] for camera, frames in views.items()}
        doubled = interpolate(dreamer.model, batch, settings.doublings, settings.seed)
        return {camera: frames[0] for camera, frames in doubled.items()}

    picture.parent.mkdir(exist_ok=True)
    with replacing(picture) as scratch:
        filmstrip(clips, context).save(scratch)
    rate = 2**settings.doublings if dreamer.model.decoder else 1
    clips = [[truth, *((title, smooth(views)) for title, views in rest)] for truth, *rest in clips]
    write_video(picture.with_suffix(".mp4"), movie(clips, context, rate), fps=FPS * rate)
