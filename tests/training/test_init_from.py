"""A run that begins with another's world model."""

import shutil
from unittest.mock import Mock

import pytest

from dreamformer.run import Run
from dreamformer.training.init_from import init_from
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError
from trainers import outcome


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_same_seed_gives_the_same_agent_and_the_lender_is_left_alone(run, tmp_path):
    before = files(run)
    for name, seed in (("same", 0), ("other", 1)):
        train("agent", tmp_path / name, RecipeChoice(seed=seed), world_model=run, device="cpu")
    assert outcome(tmp_path / "same", "agent") == outcome(run, "agent")
    assert outcome(tmp_path / "other", "agent") != outcome(run, "agent")
    assert train("wm", tmp_path / "other", RecipeChoice(steps=11), device="cpu").step == 11
    assert files(run) == before

    moved = shutil.move(run, tmp_path / "moved")
    train("agent", tmp_path / "same", world_model=moved, device="cpu")
    again = RecipeChoice(seed=1, steps=11)
    assert train("agent", tmp_path / "other", again, world_model=run, device="cpu").step == 11


def test_it_keeps_the_scenes_that_the_world_model_saw(run, tmp_path):
    train("agent", tmp_path / "new", RecipeChoice(steps=1), world_model=run, device="cpu")
    assert Run.open(tmp_path / "new").trained("agent").world_model_data.scenes == "ABCD"


def test_a_copy_that_was_cut_short_is_taken_up_again(run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("dreamformer.training.init_from.save", Mock(side_effect=KeyboardInterrupt))
        init_from(tmp_path / "new", run, "agent", RecipeChoice())
    assert not Run.exists(tmp_path / "new")
    init_from(tmp_path / "new", run, "agent", RecipeChoice())
    assert outcome(tmp_path / "new", "wm") == outcome(run, "wm")


def test_what_is_refused(run, original, tmp_path):
    (tmp_path / "mine" / "wm").mkdir(parents=True)
    for path, lender, recipe, message in [
        (run, original, None, "not from"),
        (tmp_path / "mine", run, None, "already holds wm"),
        (tmp_path / "new", tmp_path / "nowhere", None, "There is no run"),
        (tmp_path / "new", run, "tiny+no-shift", "wm.shift"),
    ]:
        with pytest.raises(UserError, match=message):
            train("agent", path, RecipeChoice(recipe), world_model=lender, device="cpu")
    assert not (tmp_path / "new").exists()
