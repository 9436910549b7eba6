"""Runs that format version 1 wrote must always open, act the same, and train on."""

import json
import shutil

import numpy as np
import pytest

from dreamformer.data.sources import open_data
from dreamformer.evaluation.folder import results_of
from dreamformer.evaluation.report import write_report
from dreamformer.interfaces.policy import Goal
from dreamformer.loading import load_policy
from dreamformer.run import Run
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"


def actions_of(path):
    """The policy's answers to the first frames of the run's own store."""
    policy, data = load_policy(Run.open(path), device="cpu"), open_data([path / "data"])
    frames = data.read(0, 10, policy.fields)
    carry, actions = policy.instruct(Goal("open the drawer"), policy.start(0)), []
    for step in range(10):
        action, carry = policy.act({name: values[step] for name, values in frames.items()}, carry)
        actions.append(action.tolist())
    return actions


@pytest.fixture(params=["run_v1", "keypoints_v1"])
def run(tmp_path, request):
    return shutil.copytree(FIXTURES / request.param, tmp_path / request.param)


def test_it_gives_the_same_actions(run):
    expected = json.loads((FIXTURES / f"{run.name}_actions.json").read_text())
    np.testing.assert_allclose(actions_of(run), expected, atol=1e-4)


@pytest.mark.parametrize("stage", ["wm", "agent"])
def test_it_resumes(run, stage):
    logged = (run / stage / "metrics.jsonl").read_text()
    assert train(stage, run, RecipeChoice(steps=3), device="cpu").step == 3
    now = (run / stage / "metrics.jsonl").read_text()
    assert now.startswith(logged) and now.count("\n") == 3


@pytest.mark.parametrize("run", ["run_v1"], indirect=True)
def test_its_results_are_read(run):
    ((_, result),) = results_of(run)
    assert result.complete and [chain.steps for chain in result.chains] == [(5,)]
    assert "Score in the desk simulator" in write_report(run).read_text(encoding="utf-8")
