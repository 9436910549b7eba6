"""The processes that train together: one, or those that `torchrun` started."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor

from dreamformer.runtime.devices import pick_device
from dreamformer.runtime.workers import die_with
from dreamformer_schemas.base import UserError

TIMEOUT = timedelta(hours=6)  # the others wait while the main process collects play


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def wait(self) -> None:
        self.largest([0])

    def largest(self, values: Sequence[float]) -> list[float]:
        """Each value's maximum over the processes. It goes by the CPU, so no GPU has to wait."""
        tensor = torch.tensor(values, dtype=torch.float64)
        if self.count > 1:
            dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return tensor.tolist()

    def gather(self, tensor: Tensor) -> Tensor:
        """Every process's tensor, joined along the first axis in the order of their ranks."""
        if self.count == 1:
            return tensor
        parts = [torch.empty_like(tensor) for _ in range(self.count)]
        dist.all_gather(parts, tensor.contiguous())
        return torch.cat(parts)

    def on_main[Result](self, work: Callable[[], Result]) -> Result:
        """Do `work` once. Every process gets its result, or its error."""
        if self.count == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = work()
            except (UserError, OSError) as error:
                outcome[1] = str(error)
        dist.broadcast_object_list(outcome, device=torch.device("cpu"))
        if outcome[1] is not None:
            raise UserError(outcome[1])
        return cast(Result, outcome[0])


@contextmanager
def join_processes(device_name: str) -> Iterator[Processes]:
    device = pick_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(device)
        return
    if device.index is not None:
        raise UserError(
            f"--device {device_name}: each process takes the GPU of its LOCAL_RANK. Leave "
            "--device out, and choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    die_with(os.getppid())  # an orphan would train on, and keep the run locked
    if device.type == "cuda":
        device = pick_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    # Imported any later, as optimisers do, its default arguments would keep the group alive.
    importlib.import_module("torch.distributed.nn")
    dist.init_process_group(backend, timeout=TIMEOUT)
    try:
        yield Processes(device, dist.get_rank(), dist.get_world_size())
    finally:
        # After an error of its own, a process would wait here for peers that are inside NCCL.
        if device.type == "cpu" or not isinstance(sys.exception(), Exception):
            dist.destroy_process_group()
