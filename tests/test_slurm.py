"""The manual's Slurm script."""

import os
import re
import subprocess

import pytest

from support import ROOT


@pytest.mark.parametrize(
    ("code", "calls"),
    [(0, ["wm 1 of 2", "agent 1 of 2"]), (75, ["wm 1 of 2", "requeue 7"]), (1, ["wm 1 of 2"])],
)
def test_the_slurm_script_requeues_only_a_stopped_run(tmp_path, code, calls):
    text = (ROOT / "docs" / "cluster.md").read_text(encoding="utf-8")
    (script,) = re.findall(r"```sh\n(#!/bin/bash.*?)```", text, re.DOTALL)
    stand_ins = {
        "srun": 'shift; SLURM_PROCID=1 SLURM_LOCALID=1 SLURM_NTASKS=2 exec "$@"',
        "scontrol": 'echo "$@"',
        "dreamformer": f'echo "$2 $RANK of $WORLD_SIZE"; exit {code}',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()) == (code, calls)
