"""One update of any algorithm: in mixed precision, in several passes, on several processes."""

import gc
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from dreamformer.interfaces.algorithm import MAIN, Algorithm, Batch, Sampler, Step
from dreamformer.interfaces.losses import Losses
from dreamformer.nn.noise import Noise, Shard
from dreamformer.runtime.devices import autocast, compute_dtype
from dreamformer.runtime.processes import Processes
from dreamformer.training.graphs import Graphs
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import AlgorithmConfig

WINDOWS, NOISE, DROPOUT = range(3)  # independent streams of random numbers


def shards_of(config: AlgorithmConfig, processes: Processes) -> list[Shard]:
    """This process's parts of each batch."""
    count, first = processes.count * config.accumulate, processes.rank * config.accumulate
    for name, size in config.batch_sizes().items():
        if size % count:
            raise UserError(
                f"{config.kind}.{name} = {size} does not divide between "
                f"{processes.count} process(es) of {config.accumulate} pass(es) each "
                f"({config.kind}.accumulate). Make it a multiple of {count}."
            )
    return [Shard(first + part, count) for part in range(config.accumulate)]


def learning_rate_factor(config: AlgorithmConfig, number: int, done: float) -> float:
    warm = min(1, (number + 1) / config.warmup_steps) if config.warmup_steps else 1
    warm *= min(1, done / config.warmup) if config.warmup else 1
    cool = min(1, (1 - done) / config.cooldown) if config.cooldown else 1
    return warm * cool


class Learner:
    """All that is random in an update follows from the seed and the update's number."""

    def __init__(self, algorithm: Algorithm, config: AlgorithmConfig, processes: Processes) -> None:
        self.config, self.processes, self.device = config, processes, processes.device
        self.shards = shards_of(config, processes)
        self.dtype = compute_dtype(config.precision, self.device)
        self.algorithm = algorithm.to(self.device)
        self.replicas: DistributedDataParallel | None = None
        if processes.count > 1:
            if self.device.type == "cuda":
                nn.SyncBatchNorm.convert_sync_batchnorm(algorithm)
            self.replicas = DistributedDataParallel(algorithm, find_unused_parameters=True)
        self.optimizers = algorithm.optimizers()
        self.scaler = torch.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.rates = [group["lr"] for group in self._groups()]
        self.graphs = None
        if config.cuda_graph and self.device.type == "cuda":
            self.graphs = self._begin_graphs()

    def draw(self, sampler: Sampler, number: int) -> list[Batch]:
        """This process's batches for one update, still on the CPU."""
        seed = self._seed(number, WINDOWS)
        batches = [sampler(np.random.default_rng(seed), shard) for shard in self.shards]
        if self.device.type == "cuda":
            return [{name: value.pin_memory() for name, value in b.items()} for b in batches]
        return batches

    def update(
        self, batches: Sequence[Batch], number: int, done: float = 0, phase: str = MAIN
    ) -> dict[str, Tensor]:
        """One step, with a share `done` of its phase behind it. Nothing waits for the device."""
        rate = learning_rate_factor(self.config, number, done)
        for group, full_rate in zip(self._groups(), self.rates, strict=True):
            if self.graphs:
                group["lr"].fill_(full_rate * rate)
            else:
                group["lr"] = full_rate * rate
        if self.graphs:
            terms = self._replay(self.graphs, batches[0], number, done, phase)
        else:
            terms = self._descend(self.accumulate_gradients(batches, number, done, phase))
        self.algorithm.after_update(number + 1)
        return terms

    def accumulate_gradients(
        self, batches: Sequence[Batch], number: int, done: float = 0, phase: str = MAIN
    ) -> dict[str, Tensor]:
        if not self.algorithm.training:
            self.algorithm.train()
        passes, results = self._passes(batches, number, done, phase), []
        for batch, step in passes:
            self._seed_dropout(step)
            more = self.replicas is not None and step is not passes[-1][1]
            with self.replicas.no_sync() if self.replicas and more else nullcontext():
                with autocast(self.device, self.dtype):
                    total, terms = (self.replicas or self.algorithm)(batch, step)
                self.scaler.scale(total / len(passes)).backward()
            results.append(Losses(total, terms))
        return _mean(results)

    @torch.no_grad()
    def validate(
        self, batches: Sequence[Batch], number: int, done: float = 0, phase: str = MAIN
    ) -> dict[str, Tensor]:
        self.algorithm.eval()
        passes = self._passes(batches, number, done, phase)
        with autocast(self.device, self.dtype):
            return _mean([self.algorithm(batch, step) for batch, step in passes])

    def average(self, terms: dict[str, Tensor]) -> dict[str, float]:
        """The terms over all processes, as numbers."""
        values = self.processes.gather(torch.stack(list(terms.values())).float()[None])
        return dict(zip(terms, values.mean(0).tolist(), strict=True))

    def close(self) -> None:
        """Let go of the process group. If its threads outlive Python, they abort the process."""
        if self.replicas is not None:
            self.replicas = None
            gc.collect()

    def _descend(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        for name, optimizer in self.optimizers.items():
            groups = optimizer.param_groups
            if parameters := [p for g in groups for p in g["params"] if p.grad is not None]:
                self.scaler.unscale_(optimizer)
                norm = nn.utils.clip_grad_norm_(parameters, self.config.gradient_clip)
                terms[f"gradient_norm/{name}"] = norm
                self.scaler.step(optimizer)
                optimizer.zero_grad()
        self.scaler.update()
        return terms

    def _begin_graphs(self) -> Graphs:
        if self.shards[0].count > 1 or self.scaler.is_enabled() or not self.config.fused_optimizer:
            raise UserError(
                f"{self.config.kind}.cuda_graph needs one process, accumulate = 1, the fused "
                "optimiser, and bf16 or fp32. Change those, or set it to false."
            )
        for group in self._groups():  # a graph would keep a number as it was when captured
            group |= {"lr": torch.tensor(group["lr"], device=self.device), "capturable": True}
        return Graphs(torch.Generator(self.device))

    def _replay(
        self, graphs: Graphs, batch: Batch, number: int, done: float, phase: str
    ) -> dict[str, Tensor]:
        (shard,), noise = self.shards, Noise(0, self.device)
        noise.generator = graphs.generator.manual_seed(self._seed(number, NOISE))
        step = Step(number, noise, shard, {}, done, phase)
        if (kind := self.algorithm.kind_of_update(step)) is None:
            raise UserError(
                f"The updates of {self.config.name} cannot be captured. Set "
                f"{self.config.kind}.cuda_graph to false."
            )

        def update(batch: Batch) -> dict[str, Tensor]:
            with autocast(self.device, self.dtype):
                losses = self.algorithm(batch, step)
            losses.total.backward()
            return self._descend(_mean([losses]))

        if not self.algorithm.training:
            self.algorithm.train()
        self._seed_dropout(step)
        return graphs.run(update, batch, kind)

    def _groups(self) -> list[dict[str, Any]]:
        return [group for each in self.optimizers.values() for group in each.param_groups]

    def _passes(
        self, batches: Sequence[Batch], number: int, done: float, phase: str
    ) -> list[tuple[Batch, Step]]:
        def steps(peers: Batch) -> list[Step]:
            seed = self._seed(number, NOISE)
            return [
                Step(number, Noise(seed, self.device, s), s, peers, done, phase)
                for s in self.shards
            ]

        moved = [{k: v.to(self.device, non_blocking=True) for k, v in b.items()} for b in batches]
        peers = {}
        if self.shards[0].count > 1:
            shared = []
            for batch, step in zip(moved, steps({}), strict=True):
                self._seed_dropout(step)
                with torch.no_grad(), autocast(self.device, self.dtype):
                    shared.append(self.algorithm.share(batch, step))
            for name in shared[0]:
                peers[name] = self.processes.gather(torch.stack([each[name] for each in shared]))
        return list(zip(moved, steps(peers), strict=True))

    def _seed_dropout(self, step: Step) -> None:
        generator = torch.default_generator
        if self.device.type == "cuda":
            index = self.device.index
            generator = torch.cuda.default_generators[index or torch.cuda.current_device()]
        generator.manual_seed(self._seed(step.number, DROPOUT, step.shard.index))

    def _seed(self, *keys: int) -> int:
        return int(np.random.SeedSequence(self.config.seed, spawn_key=keys).generate_state(1)[0])


def _mean(results: Sequence[Losses]) -> dict[str, Tensor]:
    rows = [{"loss": result.total, **result.terms} for result in results]
    return {name: torch.stack([row[name].detach() for row in rows]).mean() for name in rows[0]}
