import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.metadata import version

import pytest
from hypothesis import settings

from dreamformer.runtime.garbage import collect_less

# The tests run side by side, and threads that wait for a busy core slow torch a hundredfold.
os.environ["OMP_NUM_THREADS"] = "1"
# Beside a GPU that a CPU build of torch cannot use, `--device auto` is refused.
if version("torch").endswith("+cpu"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
# Or each of some hundreds of subprocesses would compile the project anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
collect_less()

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def no_workers(monkeypatch):
    """Jobs run on one thread here. A worker process would take seconds to import torch."""

    class OneThread(ThreadPoolExecutor):
        def __init__(self, count, initializer, initargs, env):
            super().__init__(1)
            self.prepare = cache(initargs[1])

        def submit(self, _, job):
            return super().submit(lambda: self.prepare()(job))

        def shutdown(self, kill_workers):
            super().shutdown(cancel_futures=True)

    monkeypatch.setattr("loky.ProcessPoolExecutor", OneThread)
