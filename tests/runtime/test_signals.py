"""A request to stop that comes while the command is starting."""

import os
import signal
import subprocess
import sys
import time

import pytest

from dreamformer.runtime.signals import STOP_SIGNALS, Stopped, on_stop_signal, raise_stopped

SIGNALLED_AT_AN_IMPORT = """
import os, runpy, sys
def audit(event, arguments):
    if event == "import" and arguments[0] == "typer":
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))
sys.addaudithook(audit)
runpy.run_module("dreamformer_cli", run_name="__main__")
"""


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_signal_during_the_commands_own_imports_is_a_stop(number):
    command = [sys.executable, "-c", SIGNALLED_AT_AN_IMPORT, "cost"]
    env = os.environ | {"SIGNAL": str(int(number))}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (75, "Stopped. Run the same command to carry on.\n")


def test_a_library_that_catches_everything_as_it_loads_cannot_lose_a_stop(tmp_path, monkeypatch):
    source = "import signal\ntry: signal.raise_signal(signal.SIGTERM)\nexcept: pass\n"
    (tmp_path / "careless.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(Stopped), on_stop_signal(raise_stopped):
        __import__("careless")
        for _ in range(1000):
            time.sleep(0.01)


def test_a_finaliser_cannot_lose_a_stop():
    class Signalled:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(Stopped), on_stop_signal(raise_stopped):
        Signalled()
        for _ in range(1000):
            time.sleep(0.01)


SIGNALLED_AS_A_JOB = """
import os, signal
from dreamformer.runtime.workers import run_jobs
signal.signal(signal.SIGUSR1, lambda *_: None)
def work(job):
    os.killpg(0, signal.SIGUSR1)
    return -job
print(sorted(run_jobs(lambda: work, [1, 2], workers=1)))
"""


def test_a_signal_to_every_process_of_a_job_is_left_to_the_parent():
    command = [sys.executable, "-c", SIGNALLED_AS_A_JOB]
    done = subprocess.run(command, start_new_session=True, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[(1, -1), (2, -2)]\n", "")
