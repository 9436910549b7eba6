"""The real command on the desk, with real signals."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from dreamformer.evaluation.folder import results_of
from dreamformer.runtime.signals import EXIT_RESUMABLE
from support import COMMAND, cli, fails, succeeds

EVAL = ("eval", "--policy", "scripted", "--first-chain", "500", "--chains", "7")
EVAL += ("--set", "eval.steps=90")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def living(session):
    """Whether any process with this POSIX session id still runs."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, member_of = stat.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        if int(member_of) == session and state != "Z":
            return True
    return False


def interrupt(run, send, number):
    """Signal an evaluation as soon as it has recorded another chain."""

    def recorded():
        return len(list(run.glob("eval/*/chains/[0-9]*")))

    before = recorded()
    with subprocess.Popen(
        [*COMMAND, *EVAL, "--run", run, "--workers", "1"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        wait_until(lambda: recorded() > before or process.poll() is not None)
        send(process.pid, number)
        wait_until(lambda: not living(process.pid))
        return process.wait(), process.stderr.read()


def test_stopped_and_killed_evaluations_resume_and_leave_no_worker(tmp_path):
    run = tmp_path / "run"
    for send, number in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)):
        code, message = interrupt(run, send, number)
        assert code == EXIT_RESUMABLE
        assert "Traceback" not in message
    assert interrupt(run, os.kill, signal.SIGKILL)[0] == -signal.SIGKILL
    assert [result.complete for _, result in results_of(run)] == [False]

    resumed = succeeds(*EVAL, "--run", run, "--workers", 1)
    assert resumed == succeeds(*EVAL, "--run", tmp_path / "unbroken", "--workers", 2)
    assert (resumed["simulator"], resumed["complete"], resumed["standard"]) == ("desk", True, False)
    assert [chain["index"] for chain in resumed["chains"]] == list(range(500, 507))
    assert resumed["avg_seq_len"] > 1

    printed = cli(*EVAL, "--run", run).stdout
    assert "desk simulator" in printed and "not standard" in printed and "no split" in printed
    assert "CALVIN" not in printed


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (("eval", "--policy", "random", "--shard", "3/2"), "I/N"),
        (("eval", "--policy", "random", "--sim", "calvin"), "CALVIN_ROOT"),
        (("rollout", "--text", ""), "blank"),
    ],
)
def test_a_mistake_gets_a_remedy(tmp_path, arguments, remedy):
    assert remedy in fails(*arguments, cwd=tmp_path, env={"CALVIN_ROOT": ""})
    assert not any(tmp_path.iterdir())
