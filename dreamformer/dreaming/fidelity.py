"""How well a world model predicts held-out pictures, beside two controls."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dreamformer.data.scaling import Normalised
from dreamformer.data.windows import Spans
from dreamformer.dreaming.clips import Clips
from dreamformer.dreaming.curves import LAST_FRAME, ErrorCurves
from dreamformer.dreaming.futures import SHUFFLED, futures_of
from dreamformer.dreaming.prediction import predict_normalised
from dreamformer.dreaming.settings import DreamSettings
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.interfaces.world_model import WorldModel
from dreamformer_schemas.data import ACTION, Subset
from dreamformer_schemas.dream import Fidelity, ViewFidelity
from dreamformer_schemas.recipe import Recipe

CONTEXT, HORIZON = 8, 16
RECONSTRUCTED = "reconstructed"


def fidelity(
    model: WorldModel[Any], recipe: Recipe, data: DataSource, subset: Subset, count: int
) -> Fidelity:
    """On `count` clips of the subset, which is in the robot's units."""
    spec, episodes = data.index.spec, Spans.of_episodes(data.index, subset)
    longest, trained = int((episodes.stops - episodes.starts).max()), recipe.wm.sequence_length
    context = min(CONTEXT, trained - 1, longest - 1)
    horizon = min(HORIZON, longest - context)
    if not recipe.tokenizer.decodes:
        return Fidelity(context=context, horizon=horizon, views={})
    _, starts = episodes.draw(np.random.default_rng(0), max(2, count), context + horizon)

    def dream(frames: Frames, context: int, _: Sequence[str], seed: int) -> Frames:
        return predict_normalised(model, frames, context, seed)

    curves = {camera: ErrorCurves(camera, context) for camera in recipe.tokenizer.views(spec)}
    source, fields = Normalised(data, model.scaling), recipe.tokenizer.fields(spec)
    clips, length = Clips(starts, subset == "validation"), context + horizon
    for truth, futures in futures_of(
        dream, DreamSettings(), source, fields, clips, context, length
    ):
        futures[RECONSTRUCTED] = _reconstruct(model, truth, trained)
        for errors in curves.values():
            errors.add(truth, futures)
    views = {
        camera: ViewFidelity(
            reconstruction=errors.psnr(RECONSTRUCTED),
            dream=errors.psnr(0),
            other_actions=errors.psnr(SHUFFLED),
            last_frame=errors.psnr(LAST_FRAME),
        )
        for camera, errors in curves.items()
    }
    return Fidelity(context=context, horizon=horizon, views=views)


def _reconstruct(model: WorldModel[Any], clips: Frames, trained: int) -> Frames:
    """In pieces of the length that the model trained on, since a posterior may need history."""
    pieces = []
    for start in range(0, clips[ACTION].shape[1], trained):
        piece = {name: values[:, start : start + trained] for name, values in clips.items()}
        pieces.append(predict_normalised(model, piece, piece[ACTION].shape[1], 0))
    return {name: np.concatenate([piece[name] for piece in pieces], axis=1) for name in pieces[0]}
