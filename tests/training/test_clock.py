"""What counts as training time, and what a stage says when it runs out."""

import os
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from dreamformer.data.selection import DataChoice
from dreamformer.run import Run
from dreamformer.run.length import cut_short, ended_by
from dreamformer.runtime import clock, progress
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_cli.train import describe
from trainers import before_update

LIMITS = ["wm.minutes=3", "agent.minutes=3"]


@pytest.fixture
def passing(monkeypatch):
    """Gives a context in which four minutes pass at the third update. No other time does."""
    now = {"wall": 0, "cpu": 0}
    fake = SimpleNamespace(monotonic=lambda: now["wall"], process_time=lambda: now["cpu"])
    monkeypatch.setattr(clock, "time", fake)

    def jump(running):
        now["cpu"] += 240 * running
        now["wall"] += 240

    def passing(running):
        return before_update(3, lambda: jump(running))

    passing.jump = jump
    monkeypatch.setattr(clock, "TICK", 1e6)
    return passing


def test_a_pause_is_not_training_time(tmp_path, play, passing):
    with passing(running=False):
        summary = train("wm", tmp_path, RecipeChoice("tiny", LIMITS), DataChoice([play]))
    assert (summary.step, summary.seconds, summary.cut_short) == (10, clock.LONGEST_WAIT, False)


def test_a_progress_lines_estimate_leaves_out_a_pause(passing, capsys):
    with progress.progress("Work", 4) as report:
        for running in (False, True):
            passing.jump(running)
            report(1 + running)
    assert capsys.readouterr().err == "Work: 50%, 0:04:00 left\n"


def test_a_stopped_process_counts_its_waiting_but_not_its_pause():
    script = (
        "import time; from dreamformer.runtime.clock import stopwatch\n"
        "with stopwatch(100) as clock:\n"
        "    began = time.monotonic(); print(flush=True); input()\n"
        "    print(clock() - 100, time.monotonic() - began)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", script], text=True, **pipes)
    process.stdout.readline()
    time.sleep(1.5)  # it uses no CPU meanwhile, as when it waits for a GPU or a disk
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    time.sleep(1.5)
    process.send_signal(signal.SIGCONT)
    counted, wall = map(float, process.communicate("\n")[0].split())
    assert 2 * clock.LONGEST_WAIT < counted < wall - 1.4 + clock.LONGEST_WAIT


def test_a_stage_that_the_clock_cut_short_says_so_and_its_agent_remembers(
    tmp_path, play, passing, caplog
):
    run = tmp_path / "run"
    with passing(running=True):
        summary = train("wm", run, RecipeChoice("tiny", LIMITS), DataChoice([play]))
    assert (summary.step, summary.seconds, summary.cut_short) == (3, 240, True)
    assert "short after 3 of its 10 updates" in caplog.text and "cut short" in describe(summary)
    assert cut_short(Run.open(run)) == ["wm"] and ended_by(Run.open(run), "wm", 3)
    with passing(running=True):
        assert train("agent", run).cut_short
    assert cut_short(Run.open(run)) == ["wm", "agent"]

    for stage in ("wm", "agent"):
        assert not train(stage, run, RecipeChoice(steps=10)).cut_short
    assert cut_short(Run.open(run)) == ["wm"]  # the one that this agent trained in
    shutil.rmtree(run / "agent")
    train("agent", run, RecipeChoice(steps=1))
    assert cut_short(Run.open(run)) == []


def test_a_stage_whose_only_limit_is_minutes_is_not_cut_short(tmp_path, play, passing, caplog):
    with passing(running=True):
        summary = train("wm", tmp_path, RecipeChoice("tiny", minutes=3), DataChoice([play]))
    assert (summary.step, summary.cut_short, cut_short(Run.open(tmp_path))) == (3, False, [])
    assert "short" not in caplog.text
