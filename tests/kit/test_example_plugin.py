"""The package in the docs, installed as a stranger would install it."""

import json
import os
import runpy
import subprocess
import sys

import pytest

from dreamformer.registry import installed
from dreamformer.run import Run
from dreamformer.run.metrics import read_metrics
from support import ROOT, succeeds

PACKAGE = ROOT / "docs" / "example_plugin"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    options = "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", site
    subprocess.run([sys.executable, "-m", "pip", "install", *options, PACKAGE], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        installed.cache_clear()
        yield site
    installed.cache_clear()


def test_its_own_tests_pass(site):
    found = runpy.run_path(PACKAGE / "tests" / "test_contracts.py")
    results = [test() for name, test in found.items() if name.startswith("test_")]
    assert len(results) == 7


def test_it_trains_and_is_scored_by_name(site, tmp_path):
    small = "collect.frames=300", "collect.validation_frames=0", "eval.videos=0", "reward.delta=0.5"
    changes = [word for change in small for word in ("--set", change)]
    options = "--recipe", "example", "--logger", "tensorboard", "--workers", 1
    result = succeeds("quickstart", "--run", tmp_path, *options, *changes)
    assert (result["complete"], result["split"]) == (True, "abc-d")
    run = Run.open(tmp_path)
    assert (run.recipe.tokenizer.name, run.recipe.reward.name) == ("thumbnail", "huber")
    lines = read_metrics(run.metrics("agent"))
    assert all(line["reward"] < 0 for line in lines)  # Eq. 1, which `tiny` has, is positive
    lowest = json.loads((run.logs("agent") / "lowest" / "lowest.json").read_text())
    assert lowest == min(lines, key=lambda line: line["loss"])
    assert [each.name for each in sorted(run.logs("wm").iterdir())] == ["lowest", "tensorboard"]

    (part,) = succeeds("plugins", "huber")["parts"]
    assert (part["package"], part["settings"][0]["key"]) == ("dreamformer-example", "reward.delta")
    named = succeeds("schema")["properties"]["tokenizer"]["properties"]["name"]["enum"]
    assert "thumbnail" in named
