"""Real `train` commands in processes of their own, to be signalled and compared."""

import json
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest

from dreamformer.run.metrics import read_metrics
from dreamformer.runtime.signals import Stopped
from dreamformer.training import stages
from dreamformer.training.learner import Learner
from support import COMMAND, cli_here

SIGNALS = "SIGTERM,SIGINT,SIGUSR1"
PATIENCE = 300  # seconds after which a test gives up on a process that hangs


def launcher(processes):
    if processes == 1:
        return COMMAND
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    options = ["--local-addr", "127.0.0.1", "--nproc-per-node", str(processes)]
    return [*torchrun, *options, "--signals-to-handle", SIGNALS, "-m", "--", COMMAND[-1]]


def start(stage, run, *arguments, processes=1, **options):
    command = [*launcher(processes), "train", stage, "--run", run, *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    return subprocess.Popen(list(map(str, command)), text=True, **options)


def finish(process, code=0):
    """What the process printed. It has ended, with every process that shared its output."""
    output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == code or (code is None and process.returncode), output
    return output


def train(stage, run, *arguments, **options):
    return finish(start(stage, run, *arguments, **options))


def train_here(stage, run, *arguments):
    """`train`, in this process."""
    done = cli_here("train", stage, "--run", run, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stderr + done.stdout


def before_update(step, event):
    """A context in which `event` happens as this process begins that update."""
    update = Learner.update

    def eventful(self, batches, number, *more):
        if number + 1 == step:
            event()
        return update(self, batches, number, *more)

    return patch.object(Learner, "update", eventful)


def stop_at(step, *arguments):
    """Train in this process, until a stop signal has it save that step."""
    with before_update(step, lambda: signal.raise_signal(signal.SIGTERM)), pytest.raises(Stopped):
        stages.train(*arguments, device="cpu")


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        if time.monotonic() > deadline:
            process.kill()
        time.sleep(0.001)


def logged_steps(run, stage):
    return len(read_metrics(Path(run, stage, "metrics.jsonl")))


def is_saving(run, stage):
    with suppress(FileNotFoundError):
        return any(".partial." in path.name for path in Path(run, stage, "checkpoints").iterdir())


def outcome(run, stage):
    """A stage's weights, bit for bit, and every line of its metrics but for the clock."""
    lines = Path(run, stage, "metrics.jsonl").read_text().splitlines()
    metrics = [json.loads(line) | {"seconds": None} for line in lines]
    return Path(run, stage, "model.safetensors").read_bytes(), metrics


def settings(*changes):
    return [word for change in changes for word in ("--set", change)]
