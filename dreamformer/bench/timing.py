"""Time and memory."""

import ctypes
import gc
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import loky
import torch

from dreamformer.runtime.workers import begin_worker
from dreamformer_schemas.bench import Measurement, Speedup

CPU = torch.device("cpu")


def median_seconds(work: Callable[[], Any], repeats: int, device: torch.device = CPU) -> float:
    times = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - began)
    return median(times[1:])


def peak_mb(work: Callable[[], Any], device: torch.device = CPU) -> float:
    """On a CPU this is resident memory, so it counts the libraries' scratch space too."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        held = torch.cuda.memory_allocated(device)
        work()
        return (torch.cuda.max_memory_allocated(device) - held) / 1e6
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed by the warm-up would be used unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    held = _high_water_mark()
    work()
    return (_high_water_mark() - held) / 1e6


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(work: Callable[[], Any], repeats: int, device: torch.device = CPU) -> Measurement:
    return Measurement(seconds=median_seconds(work, repeats, device), peak_mb=peak_mb(work, device))


def in_new_process[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """So that no variant inherits another's heap, caches or settings."""
    pool = loky.ProcessPoolExecutor(1, initializer=begin_worker, initargs=(os.getpid(),))
    try:
        result: Result = pool.submit(function, *arguments).result()
    finally:
        pool.shutdown(kill_workers=True)
    return result


def compare(setting: str, ours: Measurement, baseline: Measurement, **more: Any) -> Speedup:
    speedup = baseline.seconds / ours.seconds
    return Speedup(setting=setting, ours=ours, baseline=baseline, speedup=speedup, **more)
