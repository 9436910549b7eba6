"""Every frame's latent in memory, in the space in which the world model dreams."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dreamformer.data.latents import CODE, PIXELS_PER_PASS, LatentCache
from dreamformer.data.layout import labels_by_episode
from dreamformer.data.rearranged import Rearranged
from dreamformer.data.scaling import Normalised
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.world_model import WorldModel
from dreamformer.nn.noise import Noise
from dreamformer.runtime.progress import progress
from dreamformer.runtime.weights import tensor_digest
from dreamformer_schemas.data import ACTION
from dreamformer_schemas.recipe import Recipe

MOST_BYTES, MOST_FRAMES = 1 << 30, 400_000


class LatentTable(Rearranged):
    """An even spread of the training episodes that fits in memory, with their latents as `CODE`."""

    def __init__(
        self, model: WorldModel[Any], recipe: Recipe, data: DataSource, cached: Path
    ) -> None:
        """`cached` is the folder in which training may have left these frames' codes."""
        latent, episodes = recipe.tokenizer.latent(data.index.spec), data.index.episodes
        room = min(MOST_FRAMES, MOST_BYTES // (2 * latent.tokens * latent.width))
        training = [n for n, episode in enumerate(episodes) if episode.subset == "training"]
        stride = -(-sum(episodes[n].stop - episodes[n].start for n in training) // room)
        labels = labels_by_episode(data.index)
        training.sort(key=lambda n: not labels[n])  # so that the first is a labelled one
        source, weights = (
            Normalised(data, model.scaling),
            tensor_digest(model.tokenizer.state_dict()),
        )
        cache = LatentCache(source, recipe.tokenizer, weights, cached)
        filled = cache.is_filled()
        super().__init__([(cache if filled else source, sorted(training[::stride]))])
        self.z = np.empty((self.index.frames, latent.tokens, latent.width), np.float16)
        self._fill(model, recipe, (CODE,) if filled else recipe.tokenizer.fields(data.index.spec))

    def take(self, frames: NDArray[np.int64], field: str) -> NDArray[Any]:
        return self.z[frames] if field == CODE else super().take(frames, field)

    def fingerprint(self) -> str:
        return "latents"

    @torch.inference_mode()
    def _fill(self, model: WorldModel[Any], recipe: Recipe, fields: Sequence[str]) -> None:
        spec, device = self.index.spec, next(model.parameters()).device
        filtered = recipe.state(spec).filtered
        pixels = sum(height * width for height, width in spec.cameras.values())
        length = recipe.wm.sequence_length if filtered else max(1, PIXELS_PER_PASS // pixels)
        noise = Noise(0, device)
        with progress("Encoding frames", self.index.frames) as report:
            for episode in self.index.episodes:
                for start in range(episode.start, episode.stop, length):
                    stop = min(start + length, episode.stop)
                    frames = self.read(start, stop, [*fields, ACTION])
                    views = {k: torch.tensor(v, device=device)[None] for k, v in frames.items()}
                    z = observed_latents(model, views, filtered, noise)
                    self.z[start:stop] = z[0].half().cpu().numpy()
                report(episode.stop)


def observed_latents(
    model: WorldModel[Any], views: dict[str, Tensor], filtered: bool, noise: Noise
) -> Tensor:
    """(B, T, N, width) of real frames with their actions. A `filtered` latent needs its history."""
    code = views[CODE] if CODE in views else model.tokenizer.encode(views)
    latent = model.tokenizer.sample(code.float() if code.is_floating_point() else code, noise)
    if not filtered:
        return latent.z
    z: Tensor = model.dynamics.decodable(model.dynamics.observe(latent, views[ACTION][:, :-1]))
    return z
