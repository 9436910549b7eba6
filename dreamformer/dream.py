"""Open-loop prediction beside the truth (Fig. 4)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.data.windows import Spans, read_windows
from dreamformer.dream_pictures import Clip, filmstrip, movie
from dreamformer.files import replacing
from dreamformer.images import write_video
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.interfaces.sequence_model import States
from dreamformer.loading import load_world_model
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import to_uint8
from dreamformer.run import Run
from dreamformer.weights import step_of
from dreamformer.world_model import WorldModel
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, Subset
from dreamformer_schemas.run import DataRecord, DreamError, DreamResult

LONGEST = 1000


@dataclass(frozen=True)
class DreamSettings:
    context: int | None = None
    """Real frames that the model sees: 8 as in Fig. 4, unless it trained on fewer."""
    horizon: int | None = None
    """Frames that it then predicts from recorded actions: 56, unless the episodes are shorter."""
    clips: int = 2
    seed: int = 0


def dream(
    path: Path | str,
    settings: DreamSettings | None = None,
    data: DataChoice | None = None,
    *,
    device: str = "auto",
) -> DreamResult:
    """Dream on held-out clips if the data has any, and save a picture and a video in the run."""
    run, settings = Run.open(path), settings or DreamSettings()
    source, record = _open_data(run, data or DataChoice())
    context, horizon = _lengths(settings, run.recipe.wm.sequence_length, source)
    length = context + horizon
    held_out = bool(Spans.of_episodes(source.index, "validation").count(length))
    subset: Subset = "validation" if held_out else "training"
    episodes = Spans.of_episodes(source.index, subset)
    if not (choices := episodes.count(length)):
        raise UserError(f"No episode has {length} frames. Lower --horizon.")
    clips = min(settings.clips, -(-choices // length))  # short data has nothing else to show
    _, starts = episodes.draw(np.random.default_rng(settings.seed), clips, length)
    fields = run.recipe.tokenizer.fields(record.spec)
    truth = read_windows(source, starts, length, [*fields, ACTION])
    step, model = step_of(run.weights("wm")), load_world_model(run, device=device)
    dreamt = predict(model, truth, context, settings.seed)

    name = f"step{step}-{record.fingerprint[:6]}-{context}+{horizon}x{clips}"
    picture = run.dreams / f"{name}-seed{settings.seed}.png"
    picture.parent.mkdir(exist_ok=True)
    shown: list[Clip] = [{c: (truth[c][i], dreamt[c][i]) for c in dreamt} for i in range(clips)]
    with replacing(picture) as scratch:
        filmstrip(shown, context).save(scratch)
    write_video(picture.with_suffix(".mp4"), movie(shown, context), fps=15)
    return DreamResult(
        picture=str(picture),
        video=str(picture.with_suffix(".mp4")),
        held_out=held_out,
        psnr={
            camera: DreamError(
                dream=psnr(frames[:, context:], truth[camera][:, context:]),
                last_frame=psnr(truth[camera][:, [context - 1]], truth[camera][:, context:]),
            )
            for camera, frames in dreamt.items()
        },
    )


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


def _lengths(settings: DreamSettings, trained: int, source: DataSource) -> tuple[int, int]:
    longest = max(episode.stop - episode.start for episode in source.index.episodes)
    context = min(8, trained - 1) if settings.context is None else settings.context
    horizon = min(56, longest - context) if settings.horizon is None else settings.horizon
    if not 1 <= context <= trained:
        raise UserError(f"--context {context}: give 1 to {trained}, the length that was trained.")
    if horizon < 1 or not 1 <= settings.clips * (context + horizon) <= LONGEST:
        raise UserError(f"A dream has 2 to {LONGEST} frames in all. Change --horizon or --clips.")
    return context, horizon


@torch.inference_mode()
def predict(model: WorldModel, frames: Frames, context: int, seed: int = 0) -> Frames:
    """uint8 views (B, T, ..): the first `context` from the posterior, the rest from the prior."""
    device = next(model.parameters()).device
    views = {name: torch.from_numpy(values).to(device) for name, values in frames.items()}
    actions, noise = views.pop(ACTION), Noise(seed, device)
    code = model.tokenizer.encode({name: view[:, :context] for name, view in views.items()})
    observed = model.dynamics.observe(
        model.tokenizer.sample(code, noise), actions[:, : context - 1]
    )
    following = actions[:, context - 1 : -1]
    imagined = model.dynamics.imagine(
        observed, context - 1, lambda _, step: following[:, [step]], following.shape[1], noise
    )
    states = States.joined([observed, imagined.between(1)])
    decoded = model.tokenizer.decode(model.dynamics.decodable(states))
    return {name: to_uint8(view).cpu().numpy() for name, view in decoded.items()}


def psnr(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> float:
    error = np.square(first.astype(np.float32) - second).mean()
    return float(10 * np.log10(255**2 / max(error, 1 / 12)))  # no finer than rounding to uint8
