"""Random numbers that belong to a row of the batch, however the batch is divided."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Shard:
    """One of `count` equal parts of a batch, for one process and one pass."""

    index: int = 0
    count: int = 1

    @property
    def rows(self) -> slice:
        return slice(self.index, None, self.count)


WHOLE = Shard()


class Noise:
    """Draws for the whole batch and keeps one shard's rows. Shapes begin with those rows."""

    def __init__(self, seed: int, device: torch.device | str = "cpu", shard: Shard = WHOLE) -> None:
        self.generator = torch.Generator(device).manual_seed(seed)
        self.shard = shard

    def uniform(self, shape: Sequence[int]) -> Tensor:
        return self._draw(torch.rand, shape)

    def normal(self, shape: Sequence[int]) -> Tensor:
        return self._draw(torch.randn, shape)

    def _draw(self, draw: Callable[..., Tensor], shape: Sequence[int]) -> Tensor:
        whole = (shape[0] * self.shard.count, *shape[1:])
        return draw(whole, generator=self.generator, device=self.generator.device)[self.shard.rows]


class JoinedNoise(Noise):
    """One row from each source, for a batch of unrelated episodes."""

    def __init__(self, sources: Sequence[Noise], device: torch.device) -> None:
        self.sources, self.device = sources, device

    def _draw(self, draw: Callable[..., Tensor], shape: Sequence[int]) -> Tensor:
        rows = [source._draw(draw, (1, *shape[1:])) for source in self.sources]
        return torch.cat(rows).to(self.device)
