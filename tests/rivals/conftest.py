import pytest

import squares
from dreamformer.data.selection import DataChoice
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train

BRISK = """
    wm.steps=300 wm.learning_rate=5e-3 wm.cooldown=0.3 wm.batch_size=8 wm.sequence_length=5
    wm.precision=fp32 wm.log_every=100 agent.context=1 agent.horizon=4 agent.shortest_window=4
    agent.steps=2
"""
SHALLOW = "sequence_model.blocks=1 sequence_model.dropout=0"
FEATURES = f"{SHALLOW} wm.tokenizer_batch_size=16 wm.learning_rate=1e-2 wm.warmup=0.1"
SETTINGS = {
    "dino-wm": FEATURES,
    "compact": f"{FEATURES} wm.steps=400 wm.tokenizer_first=0.5 wm.batch_size=16 "
    "tokenizer.decoder_channels=16 sequence_model.history=2 sequence_model.temperature=0",
    "storm": SHALLOW,
    "twister": SHALLOW,
    "ditto": "",
}


@pytest.fixture(scope="session")
def square_play(tmp_path_factory):
    return squares.write(tmp_path_factory.mktemp("squares") / "play")


@pytest.fixture(scope="session")
def learnt(square_play):
    """The run of a recipe that has learnt the squares' world, trained once."""

    def of(name):
        if not (run := square_play.with_name(name)).exists():
            recipe = RecipeChoice(f"tiny+{name}", f"{BRISK} {SETTINGS[name]}".split())
            train("wm", run, recipe, DataChoice([square_play]), device="cpu")
        return run

    return of
