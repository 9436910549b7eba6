"""The seconds that one update, one frame's encoding and one checkpoint take."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamformer.data.latents import CODE, PIXELS_PER_PASS, Latents
from dreamformer.interfaces.algorithm import Sampler
from dreamformer.interfaces.data_source import DataSource, Frames
from dreamformer.interfaces.tokenizer import Tokenizer
from dreamformer.runtime.devices import autocast
from dreamformer.training.checkpoints import Checkpoints
from dreamformer.training.learner import Learner
from dreamformer.training.loop import BATCHES_AHEAD, prefetch
from dreamformer_schemas.data import ACTION
from dreamformer_schemas.parts import TokenizerConfig
from dreamformer_schemas.run import TrainingState

SECONDS = 3  # for each phase, if its updates are quick
FEWEST, MOST = 5, 100  # updates that are timed
FRAMES = 64  # that are encoded, unless one pass takes more


def seconds_per_update(learner: Learner, sampler: Sampler, phase: str, start: float) -> float:
    """Over what is left of the phase from the share `start` on, since its work may change."""

    def mean_of(shares: Sequence[float]) -> float:
        began = time.monotonic()
        for done in shares:
            number, batch = next(batches)
            terms = learner.update(batch, number, done, phase)
        learner.average(terms)  # which waits for the device
        return learner.processes.largest([time.monotonic() - began])[0] / len(shares)

    with closing(prefetch(partial(learner.draw, sampler), 0)) as drawn:
        batches = enumerate(drawn)
        mean_of([(1 + start) / 2, 1])  # the first allocate, and choose their kernels
        count = min(MOST, max(FEWEST, int(SECONDS / mean_of([1] * (BATCHES_AHEAD - 1)))))
        return mean_of([start + (1 - start) * (n + 0.5) / count for n in range(count)])


def seconds_per_checkpoint(checkpoints: Checkpoints) -> float:
    began = time.monotonic()
    checkpoints.folder.mkdir(parents=True)
    with suppress(FloatingPointError):  # these few updates had no warm-up
        checkpoints.save(TrainingState(step=1))
    return time.monotonic() - began


class RepeatedCodes(Latents):
    """As quick to read as a latent cache, with the codes of a few frames over and over."""

    def __init__(
        self, source: DataSource, config: TokenizerConfig, tokenizer: Tokenizer, learner: Learner
    ) -> None:
        super().__init__(source, config)
        with autocast(learner.device, learner.dtype):
            self.fill(tokenizer, learner.processes)
        pixels = sum(height * width for height, width in self.index.spec.cameras.values())
        longest = max(self.index.episodes, key=lambda episode: episode.stop - episode.start)
        self.count = min(max(FRAMES, PIXELS_PER_PASS // pixels), longest.stop - longest.start)
        for _ in range(2):  # the first call is the slower
            began = time.monotonic()
            self.rows = super().read(longest.start, longest.start + self.count, [CODE, ACTION])
        self.seconds_per_frame = (time.monotonic() - began) / self.count

    def read(self, start: int, stop: int, fields: Sequence[str]) -> Frames:
        own = {name: self.take(np.arange(start, stop), name) for name in self.rows.keys() & fields}
        others = [name for name in fields if name not in own]
        return own | (self.source.read(start, stop, others) if others else {})

    def take(self, frames: NDArray[np.int64], field: str) -> NDArray[Any]:
        if field in self.rows:
            return np.asarray(self.rows[field][frames % self.count])
        return self.source.take(frames, field)
