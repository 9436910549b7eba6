"""`cost --measure`: the time and the memory of rollouts, which Table IV only counts."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import nn

from dreamformer.bench.synthetic import random_frames
from dreamformer.bench.timing import in_new_process, measure
from dreamformer.dreaming.prediction import continue_clip, predict
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.loading import build_dynamics, load_world_model
from dreamformer.nn.noise import Noise
from dreamformer.registry import sequence_models
from dreamformer.run import Run
from dreamformer.runtime.devices import device_name, pick_device
from dreamformer.training.memory import refuse_oversized
from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import MeasuredRollout, MeasuredRollouts, RolloutSize
from dreamformer_schemas.data import ACTION
from dreamformer_schemas.parts import Specimen

ACTIONS = 7  # CALVIN's
MOST_FRAMES = 16_384  # of all the rollouts of a batch

log = logging.getLogger(__name__)


def measure_rollouts(
    size: RolloutSize, runs: Sequence[Path] = (), *, device: str = "auto"
) -> MeasuredRollouts:
    """Each registered sequence model at one width and depth; or else these runs' own models."""
    if not (size.horizon > 1 and size.context and size.batch * size.frames <= MOST_FRAMES):
        raise UserError(
            "--measure needs a --horizon of 2 or more and a --context of 1 or more, with up to "
            f"{MOST_FRAMES:,} frames in the whole --batch."
        )
    where, rows = pick_device(device), []
    jobs: dict[str, tuple[Any, ...]] = {str(p): (_of_run, _open(p, size)) for p in runs}
    if not runs:
        jobs = {each.config.name: (_of_specimen, each) for each in _specimens(size)}
    for name, (work, subject) in jobs.items():
        log.info("Timing %s", name)
        rows += in_new_process(work, subject, size, where)
    return MeasuredRollouts(
        size=size,
        device=device_name(where),
        threads=torch.get_num_threads(),
        rows=rows,
    )


def _specimens(size: RolloutSize) -> list[Specimen]:
    try:
        offered = [each.specimen(size.width, size.depth, size.frames) for each in sequence_models()]
    except ValidationError as error:
        raise UserError(f"--width {size.width}: {error.errors()[0]['msg']}.") from None
    specimens = [each for each in offered if each]
    for each in specimens:
        each.config.state(each.latent, each.frames)
        refuse_oversized(lambda each=each: _build(each))  # type: ignore[misc]
    return specimens


def _open(path: Path, size: RolloutSize) -> Run:
    run = Run.open(path)
    run.weights("wm")
    if size.context > (trained := run.recipe.wm.sequence_length):
        raise UserError(f"--context {size.context}: {path} was trained on {trained} frames.")
    return run


def _build(specimen: Specimen) -> Any:
    return build_dynamics(specimen.config, specimen.latent, ACTIONS, specimen.frames, 1)


@torch.inference_mode()
def _of_specimen(
    specimen: Specimen, size: RolloutSize, device: torch.device
) -> list[MeasuredRollout]:
    model, latent = _build(specimen).to(device).eval(), specimen.latent
    shape = (size.batch, size.context, latent.tokens)
    with device:
        z, actions = torch.rand(*shape, latent.width), torch.rand(size.batch, size.frames, ACTIONS)
        code = torch.randint(latent.vocabulary, (*shape, 1)) if latent.vocabulary else z

    def work() -> None:
        continue_clip(model, Latent(code, z), size.context, actions, Noise(0, device))

    return [_row(specimen.config.name, latent.tokens, model, work, size, device)]


@torch.inference_mode()
def _of_run(run: Run, size: RolloutSize, device: torch.device) -> list[MeasuredRollout]:
    model, spec = load_world_model(run, device=str(device)), run.trained("wm").data.spec
    clip, tokenizer = random_frames(spec, size.frames), run.recipe.tokenizer
    frames = {k: clip[k][None].repeat(size.batch, 0) for k in (*tokenizer.fields(spec), ACTION)}
    views = {name: torch.from_numpy(values).to(device) for name, values in frames.items()}
    actions, noise = views.pop(ACTION), Noise(0, device)
    code = model.tokenizer.encode({name: view[:, : size.context] for name, view in views.items()})
    seen, tokens = model.tokenizer.sample(code, noise), tokenizer.latent(spec).tokens

    def latents() -> None:
        continue_clip(model.dynamics, seen, size.context, actions, noise)

    def pictures() -> None:
        predict(model, frames, size.context)

    return [
        _row(f"{run.path}, latents", tokens, model.dynamics, latents, size, device),
        _row(f"{run.path}, pictures", tokens, model, pictures, size, device),
    ]


def _row(
    name: str,
    tokens: int,
    model: nn.Module,
    work: Callable[[], None],
    size: RolloutSize,
    device: torch.device,
) -> MeasuredRollout:
    measured = measure(work, size.repeats, device)
    return MeasuredRollout(
        name=name,
        tokens_per_frame=tokens,
        parameters=sum(weight.numel() for weight in model.parameters()),
        frames_per_second=size.batch * (size.horizon - 1) / measured.seconds,
        peak_mb=measured.peak_mb or 0,
    )
