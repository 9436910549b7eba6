"""Memory for training: reusing it, measuring it, and a message where it cannot suffice."""

import ctypes
import os
import platform
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn

from dreamformer.runtime.processes import Processes
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import AlgorithmConfig
from dreamformer_schemas.watching import Memory

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
BYTES_PER_PARAMETER = 16  # the weight, its gradient and Adam's two moments


def reuse_freed_memory() -> None:
    """Keep freed memory in the process, for the rest of its life.

    glibc gives each large tensor back to the kernel, so every update would fault its pages in anew.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


def peak_memory(processes: Processes) -> Memory:
    """Of the process that has held the most. Every process has to ask."""
    unit = 1 if sys.platform == "darwin" else 1024
    host = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    on_gpu = processes.device.type == "cuda"
    gpu = torch.cuda.max_memory_reserved(processes.device) if on_gpu else 0
    most = processes.largest([host, gpu])
    return Memory(host=int(most[0]), gpu=int(most[1]) if on_gpu else None)


def refuse_oversized(build: Callable[[], nn.Module]) -> None:
    """Count a model's parameters without allocating them."""
    with torch.device("meta"):
        parameters = sum(parameter.numel() for parameter in build().parameters())
    need = parameters * BYTES_PER_PARAMETER
    have = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if need > have:
        raise UserError(
            f"The recipe has {parameters:,} parameters, which need {need / 1e9:,.0f} GB to train; "
            f"this machine has {have / 1e9:.0f} GB. Lower its widths or its layers."
        )


@contextmanager
def explaining_out_of_memory(config: AlgorithmConfig) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        from_cpu = "can't allocate memory" in str(error)  # its allocator has no error of its own
        if not (from_cpu or isinstance(error, MemoryError | torch.OutOfMemoryError)):
            raise
        raise UserError(
            f"Out of memory with {config.kind}.batch_size = {config.batch_size}. The same batch "
            f"takes half as much with --set {config.kind}.accumulate={2 * config.accumulate}."
        ) from error
