import pytest

import toys
from dreamformer.data.selection import DataChoice
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train


@pytest.fixture(scope="session")
def labelled_play(tmp_path_factory):
    path = tmp_path_factory.mktemp("generative") / "play"
    toys.write_play(path)
    return path


@pytest.fixture(scope="session")
def trained(labelled_play):
    """The run of a test-sized recipe, trained once."""

    def of(name):
        run = labelled_play.with_name(name)
        if not run.exists():
            train(
                "wm", run, RecipeChoice(f"{name}-tiny"), DataChoice([labelled_play]), device="cpu"
            )
        return run

    return of
