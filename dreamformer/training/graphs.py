"""Whole updates as CUDA graphs, so that a GPU does not wait for thousands of launches."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from dreamformer.interfaces.algorithm import Batch

Terms = dict[str, Tensor]


class Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Batch  # what it reads
    terms: Terms  # what it writes


class Graphs:
    """A kind of update runs as usual the first time, is captured the second, and then replays."""

    def __init__(self, generator: torch.Generator) -> None:
        """An update may draw from `generator` and the device's own. Seed both before each."""
        self.generator, self.stream = generator, torch.cuda.Stream(generator.device)
        self.pool = torch.cuda.graph_pool_handle()  # one update runs at a time, so they share it
        self.captured: dict[Hashable, Captured | None] = {}

    def run(self, update: Callable[[Batch], Terms], batch: Batch, kind: Hashable) -> Terms:
        key = kind, tuple((name, values.shape) for name, values in batch.items())
        if key not in self.captured:
            self.captured[key] = None
            return self._warm_up(update, batch)
        captured = self.captured[key] = self.captured[key] or self._capture(update, batch)
        for name, values in batch.items():
            captured.batch[name].copy_(values, non_blocking=True)
        captured.graph.replay()
        return {name: term.clone() for name, term in captured.terms.items()}

    def _warm_up(self, update: Callable[[Batch], Terms], batch: Batch) -> Terms:
        """The optimisers' state and the libraries' workspaces must exist before a capture."""
        usual = torch.cuda.current_stream()
        self.stream.wait_stream(usual)
        with torch.cuda.stream(self.stream):
            terms = update(self._on_device(batch))
        usual.wait_stream(self.stream)
        return terms

    def _capture(self, update: Callable[[Batch], Terms], batch: Batch) -> Captured:
        graph, inputs = torch.cuda.CUDAGraph(), self._on_device(batch)
        graph.register_generator_state(self.generator)
        # The reader threads pin memory meanwhile, which would otherwise end the capture.
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            return Captured(graph, inputs, update(inputs))

    def _on_device(self, batch: Batch) -> Batch:
        return {name: values.to(self.generator.device, copy=True) for name, values in batch.items()}
