"""Each stage owns the record of what it trained with."""

import json
import logging
import shutil

import pytest

from dreamformer.data.selection import DataChoice
from dreamformer.dream import dream
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.loading import load_policy
from dreamformer.quickstart import quickstart
from dreamformer.run import Run
from dreamformer.run.metrics import read_metrics
from dreamformer.training import stages
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_cli.train import describe
from dreamformer_schemas.base import UserError
from trainers import before_update


def edit(path, *changes):
    text = path.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)


@pytest.fixture
def meanwhile(monkeypatch):
    """Takes what another command does after the next has read the run, and before it records."""

    def arrange(other):
        def check(*_):
            monkeypatch.undo()
            other()

        monkeypatch.setattr(stages, "check_windows", check)

    return arrange


def test_repeating_the_world_model_keeps_an_agent_that_began_meanwhile(run, meanwhile, tmp_path):
    shutil.rmtree(run / "agent")
    (tmp_path / "mine.toml").write_text('extends = "tiny"\nreward.compares = "h"')
    choice = RecipeChoice(str(tmp_path / "mine.toml"), ["agent.context=2", "eval.chains=7"], 1)
    meanwhile(lambda: train("agent", run, choice))
    train("wm", run, RecipeChoice(steps=11))
    now = Run.open(run)
    assert (now.recipe.agent.context, now.recipe.eval.chains, now.recipe.wm.steps) == (2, 7, 11)
    assert now.manifest.recipes["agent"].name == "mine.toml"
    assert now.stage("agent").settings["reward"]["compares"] == "h"


def test_an_agent_keeps_the_length_that_the_world_model_was_given_meanwhile(run, meanwhile):
    meanwhile(lambda: train("wm", run, RecipeChoice(steps=12)))
    train("agent", run, RecipeChoice(steps=11))
    now = Run.open(run)
    assert (now.recipe.wm.steps, now.recipe.agent.steps) == (12, 11)
    assert now.stage("wm").settings["wm"]["steps"] == 12


def test_settings_for_an_agent_that_has_begun_meanwhile_are_refused(run, meanwhile):
    def other():
        train("wm", run, RecipeChoice(overrides=["agent.context=3"]))

    def refused():
        with pytest.raises(UserError, match="Another process is training the agent"):
            other()

    choice = RecipeChoice(overrides=["agent.context=2"], steps=1)
    shutil.rmtree(run / "agent")
    with before_update(1, refused):  # it has saved nothing yet
        train("agent", run, choice)
    shutil.rmtree(run / "agent")
    meanwhile(lambda: train("agent", run, choice))
    with pytest.raises(UserError, match=r"agent\.context is 2 in the run and 3 now"):
        other()
    assert Run.open(run).recipe.agent.context == 2


def test_an_edit_of_trained_settings_is_refused_by_every_command(run, tmp_path):
    edit(run / "recipe.toml", ("context = 4", "context = 2"), ("shift = 0.05", "shift = 0.1"))
    for use in (
        *(lambda run, stage=stage: train(stage, run) for stage in ("wm", "agent")),
        lambda run: train("agent", tmp_path / "new", world_model=run),
        *(evaluate, dream, load_policy),
    ):
        with pytest.raises(UserError, match=r"recipe\.toml has been edited") as refusal:
            use(run)
        assert "agent.context is 4 in the run and 2 now" in str(refusal.value)
        assert "wm.shift is 0.05 in the run and 0.1 now" in str(refusal.value)


def test_another_part_in_the_recipe_file_is_named(run):
    edit(run / "recipe.toml", ('name = "dream-imitation"', 'name = "l2"'))
    with pytest.raises(UserError, match=r'reward\.name is "dream-imitation" in the run and "l2"'):
        Run.open(run)


def test_what_is_adjustable_or_untrained_may_be_edited(run, play, tmp_path):
    file = run / "recipe.toml"
    edit(file, ("steps = 10\nminutes", "steps = 11\nminutes"), ("chains = 2", "chains = 3"))
    edit(file, ("replan_every = 8", "replan_every = 5"))
    assert train("agent", run, RecipeChoice(str(file))).step == train("wm", run).step == 11
    recipe = Run.open(run).recipe
    assert (recipe.eval.chains, recipe.agent.inference.replan_every) == (3, 5)
    shutil.rmtree(run / "agent")
    edit(file, ("context = 4", "context = 2"))
    train("agent", run, RecipeChoice(steps=1))
    assert Run.open(run).stage("agent").settings["agent"]["context"] == 2
    edit(file, ("context = 2", "context = 3"))
    train("wm", tmp_path / "new", RecipeChoice(str(file), steps=1), DataChoice([play]))
    assert Run.open(tmp_path / "new").recipe.agent.context == 3


def test_a_setting_that_is_newer_than_the_record_had_its_default(run):
    record = json.loads((run / "wm" / "stage.json").read_text())
    del record["settings"]["wm"]["epsilon"]
    (run / "wm" / "stage.json").write_text(json.dumps(record))
    assert Run.open(run).recipe.wm.epsilon == 1e-5


def test_a_policy_is_not_loaded_under_other_settings(run):
    with pytest.raises(UserError, match=r"agent\.context is 4 in the run and 2 now"):
        load_policy(run, overrides=["agent.context=2"])


@pytest.mark.parametrize("inside", ["wm", "wm/checkpoints", "new/deeper", "../link/new"])
def test_no_run_starts_inside_another(run, original, play, inside):
    run.with_name("link").symlink_to(run / "wm")
    path, data, before = run / inside, DataChoice([play]), set(run.rglob("*"))
    for begin in (
        lambda: train("wm", path),
        lambda: train("wm", path, RecipeChoice("tiny"), data),
        lambda: train("agent", path),
        lambda: train("agent", path, RecipeChoice("tiny+gcbc"), data),
        lambda: train("agent", path, world_model=original),
        lambda: quickstart(path),
    ):
        with pytest.raises(UserError, match=f"is part of the run {run}. Name that"):
            begin()
    assert set(run.rglob("*")) == before


def test_a_run_that_is_already_inside_another_goes_on(run, original):
    assert train("wm", shutil.copytree(original, run / "inner"), RecipeChoice(steps=11)).step == 11


def test_a_damaged_line_of_metrics_loses_no_other(run):
    path = run / "wm" / "metrics.jsonl"
    before, lines = read_metrics(path), path.read_bytes().splitlines(keepends=True)
    junk = [b"", b" ", b'{"step": 3', b"\0\xff", b"7", b"{}", b"[" * 10**5]
    junk += [b'{"step": "4", "seconds": 1}', b'{"step": NaN, "seconds": 1}', b'{"step": 4}']
    path.write_bytes(b"".join(bad + b"\n" + line for bad, line in zip(junk, lines, strict=True)))
    assert read_metrics(path) == before
    train("wm", run, RecipeChoice(steps=11))
    assert path.read_bytes().splitlines(keepends=True)[:-1] == lines


def test_the_device_and_the_precision_are_printed_and_recorded(tmp_path, play, caplog):
    def go(precision, steps):
        choice = RecipeChoice("tiny", [f"wm.precision={precision}"], steps)
        return train("wm", tmp_path, choice, DataChoice([play]), device="cpu")

    caplog.set_level(logging.INFO, "dreamformer")
    assert "on cpu in fp32" in describe(go("fp32", 1))
    assert "trains on cpu (" in caplog.text and ") in fp32." in caplog.text
    go("fp32", 2), go("bf16", 3)
    assert go("fp32", 3).precision == "bf16"  # it had no update left to make
    hardware = Run.open(tmp_path).stage("wm").hardware
    recorded = [(each.from_step, each.device, each.precision) for each in hardware]
    assert recorded == [(0, "cpu", "fp32"), (2, "cpu", "bf16")]
