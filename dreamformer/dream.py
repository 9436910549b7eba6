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
from dreamformer.interfaces.data_source import Frames
from dreamformer.loading import load_world_model
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import to_uint8
from dreamformer.run import Run
from dreamformer.weights import step_of
from dreamformer.world_model import WorldModel
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, Subset
from dreamformer_schemas.run import DreamError, DreamResult

LONGEST = 1000


@dataclass(frozen=True)
class DreamSettings:
    context: int = 8
    """Real frames that the model sees."""
    horizon: int = 56
    """Frames that it then predicts from the recorded actions alone."""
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
    context, length = settings.context, settings.context + settings.horizon
    if not 1 <= context <= run.recipe.wm.sequence_length:
        raise UserError(
            f"--context {context}: give 1 to {run.recipe.wm.sequence_length}, the length that the "
            "world model trained on."
        )
    if settings.horizon < 1 or not 1 <= settings.clips * length <= LONGEST:
        raise UserError(f"A dream has 2 to {LONGEST} frames in all. Change --horizon or --clips.")
    trained = run.trained("wm").data
    source, record = choose_data(run.path, data or DataChoice(), trained)
    if (record.spec.cameras, record.spec.action_size) != (
        trained.spec.cameras,
        trained.spec.action_size,
    ):
        raise UserError(
            f"This data has cameras {record.spec.cameras} and {record.spec.action_size} actions; "
            f"the model takes {trained.spec.cameras} and {trained.spec.action_size}."
        )
    held_out = bool(Spans.of_episodes(source.index, "validation").count(length))
    subset: Subset = "validation" if held_out else "training"
    episodes = Spans.of_episodes(source.index, subset)
    if not (choices := episodes.count(length)):
        raise UserError(f"No episode has {length} frames. Lower --horizon.")
    clips = min(settings.clips, -(-choices // length))  # short data has nothing else to show
    _, starts = episodes.draw(np.random.default_rng(settings.seed), clips, length)
    truth = read_windows(source, starts, length, [*trained.spec.cameras, ACTION])
    step, model = step_of(run.weights("wm")), load_world_model(run, device=device)
    dreamt = predict(model, truth, context, settings.seed)

    name = f"step{step}-{record.fingerprint[:6]}-{context}+{settings.horizon}x{clips}"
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
                dream=_psnr(frames[:, context:], truth[camera][:, context:]),
                last_frame=_psnr(truth[camera][:, [context - 1]], truth[camera][:, context:]),
            )
            for camera, frames in dreamt.items()
        },
    )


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
    decoded = model.tokenizer.decode(torch.cat([observed.z, imagined.z[:, 1:]], dim=1))
    return {name: to_uint8(decoded[name]).cpu().numpy() for name in views}


def _psnr(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> float:
    error = np.square(first.astype(np.float32) - second).mean()
    return float(10 * np.log10(255**2 / max(error, 1 / 12)))  # no finer than rounding to uint8
