"""A world model whose tokenizer learns first, against the real command."""

import signal

import pytest
import safetensors.torch
import torch

import toys
from dreamformer.data.selection import DataChoice
from dreamformer.run.metrics import read_metrics
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train as train_here
from dreamformer_schemas.base import UserError
from trainers import finish, logged_steps, outcome, settings, start, train, wait_until

HALVES = (*toys.KEYPOINTS, "wm.tokenizer_first=0.5")


def begin(run, play, *changes, steps=8):
    choice = RecipeChoice("quickstart", [*HALVES, *changes], steps=steps)
    return train_here("wm", run, choice, DataChoice([play]), device="cpu")


@pytest.mark.parametrize("categorical", [False, True])
def test_each_phase_trains_one_part_and_leaves_the_other(tmp_path, play, categorical):
    changes = ["wm.tokenizer_first=0.5", "wm.snapshot_every=2"]
    name, changes = ("tiny", changes) if categorical else ("quickstart", [*HALVES, *changes])
    train_here(
        "wm", tmp_path, RecipeChoice(name, changes, steps=8), DataChoice([play]), device="cpu"
    )
    saved = [safetensors.torch.load_file(path) for path in sorted(tmp_path.glob("wm/snapshots/*"))]

    def changed(before, after):
        return {key.split(".")[0] for key in before if not torch.equal(before[key], after[key])}

    assert (changed(*saved[:2]), changed(*saved[2:])) == ({"tokenizer"}, {"dynamics"})
    lines = read_metrics(tmp_path / "wm" / "metrics.jsonl")
    assert ["dynamics" in line for line in lines] == [False] * 4 + [True] * 4
    assert "validation/reconstruction" in lines[3] and "validation/dynamics" in lines[7]


@pytest.mark.parametrize("processes", [1, 2])
def test_a_run_killed_in_each_phase_ends_as_an_unbroken_one(tmp_path, play, processes):
    arguments = ["--recipe", "quickstart", "--data", play, "--steps", 60]
    arguments += settings(*HALVES, "wm.checkpoint_every=7")
    run = tmp_path / "killed"
    train("wm", tmp_path / "unbroken", *arguments, processes=processes)
    for step in (16, 38):
        process = start("wm", run, *arguments, processes=processes)
        wait_until(lambda step=step: logged_steps(run, "wm") >= step, process)
        process.kill()
        finish(process, -signal.SIGKILL)
    train("wm", run, *arguments, processes=processes)
    assert outcome(run, "wm") == outcome(tmp_path / "unbroken", "wm")


def test_a_much_longer_run_goes_back_to_the_tokenizer_and_encodes_again(tmp_path, play, caplog):
    begin(tmp_path, play)
    (before,) = tmp_path.glob("wm/latents/*")
    begin(tmp_path, play, steps=20)
    lines = read_metrics(tmp_path / "wm" / "metrics.jsonl")
    assert ["dynamics" in line for line in lines[7:]] == [True] + [False] * 2 + [True] * 10
    (after,) = tmp_path.glob("wm/latents/*")
    assert after != before and "back in its first phase" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["wm.sequence_length=41"], "wm.sequence_length = 41"),
        (["wm.accumulate=2", "wm.tokenizer_batch_size=5"], "wm.tokenizer_batch_size = 5"),
    ],
)
def test_what_either_phase_could_not_do_is_refused_before_the_first(
    tmp_path, play, changes, message
):
    with pytest.raises(UserError, match=message):
        begin(tmp_path, play, *changes)
    assert not (tmp_path / "wm").exists()
