"""Open-loop prediction beside the truth (Fig. 4)."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.data.windows import read_windows
from dreamformer.dreaming.clips import Clips, anywhere, at_labels
from dreamformer.dreaming.dreamer import Dreamer
from dreamformer.dreaming.errors import Errors, decibels
from dreamformer.dreaming.pictures import Clip, filmstrip, movie
from dreamformer.dreaming.prediction import interpolate
from dreamformer.dreaming.settings import LONGEST, DreamSettings
from dreamformer.files import replacing
from dreamformer.images import write_video
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.progress import progress
from dreamformer.recipes import override
from dreamformer.run import Run
from dreamformer.training.loop import is_finished
from dreamformer.training.settings import refuse_changes
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION
from dreamformer_schemas.dream import DreamError, DreamResult, ErrorsAhead
from dreamformer_schemas.run import DataRecord

__all__ = ["DreamSettings", "dream"]

FPS = 15
SHUFFLED, LAST_FRAME = "shuffled", "last_frame"

Futures = dict[int | str, Frames]  # the dreams by number, and SHUFFLED; each (clips, T, ..)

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
    source, record = _open_data(run, data or DataChoice())
    context, horizon = settings.lengths(run, source.index)
    first = max(context, 1)  # with no context, the first frame is only what moves are seen against
    count = max(settings.clips, settings.scored)
    if settings.labels:
        clips = at_labels(source.index, count, first, horizon, settings.seed)
    else:
        clips = anywhere(source.index, count, first + horizon, settings.seed)
    dreamer = Dreamer(run, settings, device)

    shown: list[Clip] = []
    errors: dict[str, dict[int | str, list[Errors]]] = defaultdict(lambda: defaultdict(list))
    for truth, futures in _batches(dreamer, settings, source, clips, context, first + horizon):
        for camera in futures[0]:
            last, after = truth[camera][:, first - 1 : first], truth[camera][:, first:]
            errors[camera][LAST_FRAME].append(Errors.of(last, after, last))
            for key, views in futures.items():
                errors[camera][key].append(Errors.of(views[camera][:, first:], after, last))
        for row in range(min(len(truth[ACTION]), settings.clips - len(shown))):
            titles = settings.texts or [clips.labels[len(shown)].text if clips.labels else "model"]
            rows = [("truth", truth), *((title, futures[i]) for i, title in enumerate(titles))]
            shown.append([(title, {c: views[c][row] for c in errors}) for title, views in rows])

    name = f"step{dreamer.step}-{record.fingerprint[:6]}-{context}+{horizon}x{len(shown)}"
    picture = run.dreams / f"{name}-seed{settings.seed}{_mark(settings)}.png"
    _save(picture, shown, context, dreamer, settings)
    joined = {c: {k: Errors.joined(v) for k, v in each.items()} for c, each in errors.items()}
    return DreamResult(
        picture=str(picture),
        video=str(picture.with_suffix(".mp4")),
        held_out=clips.held_out,
        clips=len(clips.starts),
        psnr={camera: _summary(each) for camera, each in joined.items()},
        ahead={camera: _ahead(each) for camera, each in joined.items()},
    )


def _open_run(path: Path | str, settings: DreamSettings) -> Run:
    run = Run.open(path)
    recipe = override(run.recipe, settings.overrides)
    refuse_changes(run, recipe, list(dict(recipe)), "Leave these changes out")
    if not is_finished(run, "wm"):
        log.warning("The world model has not finished training; some parts may not have begun.")
    settings.check(run)
    return replace(run, recipe=recipe)


def _open_data(run: Run, choice: DataChoice) -> tuple[DataSource, DataRecord]:
    trained = run.trained("wm").data
    inherited = trained.model_copy(update={"split": None}) if choice.paths else trained
    source, record = choose_data(run.path, choice, inherited)
    run.recipe.tokenizer.latent(record.spec)
    ours, theirs = trained.spec, record.spec
    if (ours.cameras, ours.action_size) != (theirs.cameras, theirs.action_size):
        raise UserError(
            f"This data has cameras {theirs.cameras} and {theirs.action_size} actions, but the "
            f"model takes {ours.cameras} and {ours.action_size}. See `data import --resize`."
        )
    return source, record


def _batches(
    dreamer: Dreamer,
    settings: DreamSettings,
    source: DataSource,
    clips: Clips,
    context: int,
    length: int,
) -> Iterator[tuple[Frames, Futures]]:
    """The truth and its futures, a few clips at a time. They share their random numbers."""
    fields = [*dreamer.recipe.tokenizer.fields(source.index.spec), ACTION]
    rivals = clips.rivals() if settings.acted or settings.labels else []
    count, size, ahead = len(clips.starts), max(1, LONGEST // length), max(context - 1, 0)

    def sentences(rows: Sequence[int], number: int = 0) -> list[str]:
        typed = settings.texts[number] if settings.texts else ""
        return [clips.labels[row].text if clips.labels else typed for row in rows]

    with progress("Dreaming", count, visible=count > size) as report:
        for start in range(0, count, size):
            rows, seed = range(start, min(start + size, count)), settings.seed + start
            truth = read_windows(source, clips.starts[rows], length, fields)
            futures: Futures = {
                number: dreamer(truth, context, sentences(rows, number), seed)
                for number in range(len(settings.texts) or 1)
            }
            if others := rivals[start : rows.stop]:
                actions = read_windows(source, clips.starts[others], length, [ACTION])[ACTION]
                actions = np.hstack([truth[ACTION][:, :ahead], actions[:, ahead:]])
                futures[SHUFFLED] = dreamer(
                    truth | {ACTION: actions}, context, sentences(others), seed
                )
            yield truth, futures
            report(rows.stop)


def _summary(errors: dict[int | str, Errors]) -> DreamError:
    own, last = (float(decibels(errors[key].overall.mean())) for key in (0, LAST_FRAME))
    return DreamError(dream=own, last_frame=last)


def _ahead(errors: dict[int | str, Errors]) -> ErrorsAhead:
    shuffled = errors.get(SHUFFLED)
    return ErrorsAhead(
        dreams=[each.curve() for key, each in errors.items() if isinstance(key, int)],
        last_frame=errors[LAST_FRAME].curve(),
        shuffled=shuffled.curve() if shuffled else None,
        gain=errors[0].gain_over(shuffled) if shuffled else None,
    )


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
    rate = 2**settings.doublings
    clips = [[truth, *((title, smooth(views)) for title, views in rest)] for truth, *rest in clips]
    write_video(picture.with_suffix(".mp4"), movie(clips, context, rate), fps=FPS * rate)
