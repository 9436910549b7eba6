import shutil

import pytest

import toys
from dreamformer.data.selection import DataChoice
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train


@pytest.fixture(scope="session")
def play(tmp_path_factory):
    path = tmp_path_factory.mktemp("données") / "my play"
    toys.write_play(path, scenes="ABCD")
    return path


@pytest.fixture(scope="session")
def original(tmp_path_factory, play):
    path = tmp_path_factory.mktemp("original") / "run"
    often = ["wm.checkpoint_every=4", "agent.checkpoint_every=4", "agent.snapshot_every=5"]
    train("wm", path, RecipeChoice("tiny", often), DataChoice([play]), device="cpu")
    train("agent", path, device="cpu")
    return path


@pytest.fixture
def run(original, tmp_path):
    """A moved copy of a run with 10 steps of each stage."""
    return shutil.copytree(original, tmp_path / "ma copie à moi")
