"""The manual's Slurm script, with stand-ins for Slurm's commands and for the trainer."""

import os
import re
import shutil
import subprocess

import pytest

from support import ROOT

BOTH, ONCE = ["wm 1 of 2", "agent 1 of 2"], ["wm 1 of 2"]
REQUEUED = [*ONCE, "requeue 7"]
WARN, CANCEL, LINGER = "kill -USR1 $PPID", "kill -TERM $PPID", "while :; do sleep 5; done"
DROP_ONE = """trap 'trap "exit 75" USR1' USR1"""


@pytest.mark.parametrize(
    ("trainer", "code", "calls"),
    [
        pytest.param("exit 0", 0, BOTH, id="finishes"),
        pytest.param("exit 1", 1, ONCE, id="fails"),
        pytest.param("exit 75", 75, REQUEUED, id="stopped"),
        pytest.param(f"{CANCEL}; sleep 5; exit 75", 75, ONCE, id="cancelled"),
        pytest.param(f"{CANCEL}; exit 0", 75, ONCE, id="cancelled between stages"),
        pytest.param(f"trap '' USR1; {WARN}; {CANCEL}; exit 75", 75, ONCE, id="warned, cancelled"),
        pytest.param(f"trap 'exit 75' USR1; {WARN}; {LINGER}", 75, REQUEUED, id="warned"),
        pytest.param(f"{DROP_ONE}; {WARN}; {LINGER}", 75, REQUEUED, id="a warning is dropped"),
        pytest.param(f"trap '' USR1; {WARN}; exit 0", 75, REQUEUED, id="warned between stages"),
        pytest.param(f"trap 'exit 1' USR1; {WARN}; {LINGER}", 75, REQUEUED, id="a peer has left"),
        pytest.param("kill -USR1 $$", 75, REQUEUED, id="signalled before Python has begun"),
    ],
)
def test_the_slurm_script_requeues_a_stopped_job_and_no_other(tmp_path, trainer, code, calls):
    text = (ROOT / "docs" / "cluster.md").read_text(encoding="utf-8")
    (script,) = re.findall(r"```sh\n(#!/bin/bash.*?)```", text, re.DOTALL)
    stand_ins = {
        "srun": 'shift; SLURM_PROCID=1 SLURM_LOCALID=1 SLURM_NTASKS=2 exec "$@"',
        "scontrol": 'echo "$@"',
        "sleep": f"exec {shutil.which('sleep')} 0.02",
        "dreamformer": f'echo "$2 $RANK of $WORLD_SIZE"; {trainer}',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    command = ["bash", "-c", script]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout.splitlines()) == (code, calls)
