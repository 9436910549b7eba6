"""Kills, signals, full disks, damage and divergence, against the real command."""

import json
import os
import resource
import shutil
import signal
from functools import partial

import pytest
import safetensors.torch

from dreamformer.run import steps_in
from dreamformer.runtime.weights import step_of
from support import fails_here, succeeds_here
from trainers import (
    finish,
    is_saving,
    logged_steps,
    outcome,
    settings,
    start,
    train,
    train_here,
    wait_until,
)


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("stage", ["wm", "agent"])
def test_a_run_killed_while_saving_ends_as_an_unbroken_one(run, play, tmp_path, stage, processes):
    shutil.rmtree(run / "agent")
    if stage == "wm":
        shutil.rmtree(run)
    unbroken = shutil.copytree(run, tmp_path / "b") if run.exists() else tmp_path / "b"
    arguments = ["--recipe", "tiny", "--data", play, "--steps", 40]
    arguments += settings(f"{stage}.checkpoint_every=3", f"{stage}.cooldown=0.9")
    whole = train_here if processes == 1 else partial(train, processes=processes)
    whole(stage, unbroken, *arguments)
    process = start(stage, run, *arguments, processes=processes)
    # On a busy machine every save may pass unseen; then the kill comes between two.
    wait_until(lambda: logged_steps(run, stage) > (4 if is_saving(run, stage) else 24), process)
    process.kill()
    finish(process, -signal.SIGKILL)
    with (run / stage / "metrics.jsonl").open("a") as file:
        file.write('{"step": 3')
    output = whole(stage, run, *arguments)
    assert "resumes from step" in output or (processes == 2 and "has finished" in output)
    assert outcome(run, stage) == outcome(unbroken, stage)
    assert [line["step"] for line in outcome(run, stage)[1]] == list(range(1, 41))
    assert not list(run.rglob(".*.partial.*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_stop_signal_saves_and_exits_with_the_code_for_requeueing(run, number):
    process = start("wm", run, "--steps", 10**6, *settings("wm.checkpoint_every=1000000"))
    wait_until(lambda: logged_steps(run, "wm") > 12, process)
    process.send_signal(number)
    output = finish(process, 75)
    step = logged_steps(run, "wm")
    assert f"Saved at step {step}" in output and "Traceback" not in output
    assert step_of(run / "wm" / "model.safetensors") == step


def test_a_signal_to_torchrun_stops_both_processes_at_one_saved_step(run):
    often = settings("wm.checkpoint_every=1000000")
    process = start("wm", run, "--steps", 10**6, *often, processes=2)
    wait_until(lambda: logged_steps(run, "wm") > 12, process)
    process.send_signal(signal.SIGUSR1)
    output = finish(process, None)
    step = logged_steps(run, "wm")
    assert output.count(f"Saved at step {step}") == 2
    assert f"resumes from step {step}" in train_here(
        "wm", run, "--steps", step + 1
    )  # on one process


def test_a_signal_while_collecting_leaves_no_worker(tmp_path):
    process = start("wm", tmp_path, "--recipe", "tiny", *settings("collect.frames=48000"))
    wait_until(lambda: any((tmp_path / "data").rglob("*.bin")), process)
    process.terminate()
    assert "Traceback" not in finish(process, 75)  # a live worker would hold the output open


def test_more_steps_continue_a_finished_run_as_if_it_had_not_stopped(run, play, tmp_path):
    before = outcome(run, "wm")
    assert succeeds_here("train", "wm", "--run", run)["step"] == 10
    assert outcome(run, "wm") == before
    train_here("wm", run, "--steps", 14)
    train_here("wm", tmp_path / "b", "--recipe", "tiny", "--data", play, "--steps", 14)
    assert outcome(run, "wm")[0] == outcome(tmp_path / "b", "wm")[0] != before[0]


def test_checkpoints_come_by_time_and_are_pruned_but_snapshots_stay(run):
    by_time = ["wm.checkpoint_every=1000", "wm.checkpoint_minutes=1e-9", "wm.snapshot_every=7"]
    train_here("wm", run, "--steps", 24, *settings(*by_time))
    assert steps_in(run / "wm" / "checkpoints") == [23, 24]
    assert steps_in(run / "wm" / "snapshots") == [14, 21]


def test_minutes_end_a_stage(run):
    spent = json.loads((run / "wm" / "metrics.jsonl").read_text().splitlines()[-1])["seconds"]
    summary = succeeds_here("train", "wm", "--run", run, "--minutes", (spent + 0.3) / 60)
    assert summary["step"] > 10 and summary["seconds"] >= spent + 0.3


def test_a_full_disk_leaves_the_last_checkpoint_usable(run):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))

    weights = outcome(run, "wm")[0]
    output = finish(start("wm", run, "--steps", 14, preexec_fn=limit), 1)
    assert "The checkpoint at step 10 is intact" in output and "Traceback" not in output
    assert outcome(run, "wm")[0] == weights and not list(run.rglob(".*.partial.*"))
    assert "resumes from step 10" in train_here("wm", run)
    assert logged_steps(run, "wm") == 14


@pytest.mark.parametrize("damage", ["cut short", "one flipped bit"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, damage):
    before, newest = outcome(run, "wm"), max((run / "wm" / "checkpoints").iterdir())
    content = bytearray(newest.read_bytes())
    content[-1000] ^= 1
    newest.write_bytes(content[:5000] if damage == "cut short" else content)
    assert f"{newest.name} is damaged; resuming from step 8" in train_here("wm", run)
    assert outcome(run, "wm") == before


def test_trained_weights_without_a_checkpoint_are_never_replaced(run):
    before = outcome(run, "wm")
    shutil.rmtree(run / "wm" / "checkpoints")
    assert "no sound checkpoint" in fails_here("train", "wm", "--run", run, "--steps", 12)
    assert outcome(run, "wm") == before


def test_a_non_finite_loss_never_reaches_saved_weights(play, tmp_path):
    wild = settings("wm.learning_rate=1e15", "wm.checkpoint_every=1", "wm.log_every=1000")
    message = fails_here(
        "train", "wm", "--run", tmp_path, "--recipe", "tiny", "--data", play, *wild
    )
    assert "no longer finite" in message and "is intact" in message
    saved = [safetensors.torch.load_file(path) for path in tmp_path.rglob("[ms]*.safetensors")]
    assert saved and all(tensor.isfinite().all() for file in saved for tensor in file.values())


def test_a_second_trainer_is_refused_until_the_first_has_died(run):
    first = start("wm", run, "--steps", 10**6)
    wait_until(lambda: logged_steps(run, "wm") > 10, first)
    os.kill(first.pid, signal.SIGSTOP)
    try:
        assert "Another process is training" in fails_here("train", "wm", "--run", run)
    finally:
        first.kill()
        finish(first, -signal.SIGKILL)
    train_here("wm", run, "--steps", 12)
