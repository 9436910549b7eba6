"""A world model on frames that it did not train on."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dreamformer import registry
from dreamformer.data.layout import frames_at_once
from dreamformer.data.scaling import normalise
from dreamformer.data.windows import Integers, Spans, read_windows
from dreamformer.diagnostics.probes import Sample, Samples, latent_use, probe
from dreamformer.dreaming.fidelity import fidelity
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.nn.noise import Noise
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataIndex, Subset
from dreamformer_schemas.diagnosis import WorldModelDiagnosis
from dreamformer_schemas.parts import Quantities
from dreamformer_schemas.recipe import Recipe

FRAMES_PER_CLIP = 128  # of those that the user allows; a clip is decoded four times


@torch.inference_mode()
def diagnose_world_model(
    model: WorldModel[Any], recipe: Recipe, data: DataSource, subset: Subset, frames: int
) -> WorldModelDiagnosis:
    spec, rng = data.index.spec, np.random.default_rng(0)
    fields, latent = recipe.tokenizer.fields(spec), recipe.tokenizer.latent(spec)
    fitted = _samples(model, data, fields, "training", frames, rng)
    scored = _samples(model, data, fields, subset, frames // 4, rng)
    return WorldModelDiagnosis(
        **dict(fidelity(model, recipe, data, subset, frames // FRAMES_PER_CLIP)),
        latent=latent_use(fitted, latent),
        probes=probe(fitted, scored, latent, partial(_quantities, data.index, recipe)),
    )


def _samples(
    model: WorldModel[Any],
    data: DataSource,
    fields: Sequence[str],
    subset: Subset,
    frames: int,
    rng: np.random.Generator,
) -> Samples:
    def sample(starts: Integers) -> Sample:
        parts = np.array_split(starts, 1 + 4 * len(starts) // max(4, frames_at_once(spec)))
        codes = [_encode(model, read_windows(data, part, 1, fields)) for part in parts if len(part)]
        vectors = read_windows(data, starts, 1, list(spec.vectors))
        return Sample(torch.cat(codes).flatten(1).cpu(), {k: v[:, 0] for k, v in vectors.items()})

    spec = data.index.spec
    scenes = [episode.scene for episode in data.index.episodes if episode.subset == subset]
    spans, starts = Spans.of_episodes(data.index, subset).draw(rng, frames, 1)
    drawn = np.array(scenes, dtype=object)[spans]
    return {scene: sample(np.sort(starts[drawn == scene])) for scene in dict.fromkeys(drawn)}


def _encode(model: WorldModel[Any], frames: Frames) -> Tensor:
    device, frames = next(model.parameters()).device, normalise(frames, model.scaling)
    code = model.tokenizer.encode({k: torch.from_numpy(v).to(device) for k, v in frames.items()})
    return code if code.is_floating_point() else model.tokenizer.sample(code, Noise(0, device)).z


def _quantities(index: DataIndex, recipe: Recipe, scene: str | None) -> Quantities:
    """As the data's simulator names them; without one, each entry of each vector field."""
    vectors, named = index.spec.vectors, {}
    with suppress(UserError):
        simulator = str(recipe.eval.sim.get("name") or index.origin.simulator)
        named = registry.configure("benchmark", simulator).quantities(scene)
    named = {name: at for name, at in named.items() if max(at[1]) < vectors.get(at[0], 0)}
    entries = ((field, i) for field, width in vectors.items() for i in range(width))
    return named or {f"{field}[{i}]": (field, (i,)) for field, i in entries}
