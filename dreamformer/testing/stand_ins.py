"""Random data of a robot unlike CALVIN's, so that nothing can assume two views or seven actions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from dreamformer.data.latents import CODE
from dreamformer.data.sources import open_data
from dreamformer.data.writer import new_store
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.interfaces.tokenizer import Latent, Views
from dreamformer.nn import categorical
from dreamformer.nn.noise import Noise
from dreamformer_schemas.data import ACTION, DataIndex, DataSpec, Episode, Label, Origin, Subset
from dreamformer_schemas.parts import LatentSpec

SPEC = DataSpec(cameras={"eye": (20, 28)}, action_size=4, binary_actions=(3,))
B, T = 2, 5


def noise_frames(spec: DataSpec, count: int, rng: np.random.Generator) -> Frames:
    frames: Frames = {
        name: rng.integers(256, size=(count, *size, 3), dtype=np.uint8)
        for name, size in spec.cameras.items()
    }
    frames |= {name: rng.random((count, width), np.float32) for name, width in spec.vectors.items()}
    actions = rng.uniform(-1, 1, (count, spec.action_size)).astype(np.float32)
    actions[:, spec.binary_actions] = np.sign(actions[:, spec.binary_actions])
    return frames | {ACTION: actions}


def noise_views(spec: DataSpec, length: int = T) -> Views:
    frames = noise_frames(spec, B * length, np.random.default_rng(0))
    return {k: torch.from_numpy(v).reshape(B, length, *v.shape[1:]) for k, v in frames.items()}


def noise_latent(spec: LatentSpec, length: int, seed: int) -> Latent:
    noise, shape = Noise(seed), (B, length, spec.tokens, spec.width)
    code = noise.normal(shape)
    if spec.vocabulary:
        return Latent((spec.vocabulary * noise.uniform((*shape[:3], 1))).long(), code)
    if spec.classes:
        posterior = categorical.log_probabilities(code, spec.classes)
        return Latent(posterior.flatten(-2), categorical.sample(posterior, noise))
    return Latent(code, noise.uniform(shape) if spec.embedding else code)


def write_play(
    path: Path,
    scenes: str = "AB",
    spec: DataSpec = SPEC,
    frames: int = 40,
    seed: int = 0,
    labelled: bool = True,
) -> DataSource:
    """A store with a training episode of noise in each scene, then a validation episode."""
    rng = np.random.default_rng(seed)
    episodes: list[tuple[str | None, Subset]] = [(scene, "training") for scene in scenes]
    with new_store(path, spec) as store:
        for scene, subset in [*episodes, (None, "validation")]:
            starts = range(0, frames - 12, 13) if labelled else ()
            labels = [Label(start=t, stop=t + 12, text=f"do thing {t} in {scene}") for t in starts]
            store.add(noise_frames(spec, frames, rng), labels, subset=subset, scene=scene)
    return open_data([path])


class NoiseCodes(DataSource):
    """One episode with two labels, and a random `CODE` for each frame."""

    def __init__(self, width: int) -> None:
        labels = (Label(start=0, stop=12, text="up"), Label(start=15, stop=30, text="down"))
        episodes = (Episode(start=0, stop=30),)
        self.index = DataIndex(spec=SPEC, origin=Origin(), episodes=episodes, labels=labels)
        self.codes = np.random.default_rng(0).standard_normal((30, 1, width), np.float32)

    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        return {CODE: self.codes[start:stop].copy()}

    def fingerprint(self) -> str:
        return "noise"
