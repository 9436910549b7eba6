"""A recipe has only the sections that its parts use, and the core asks parts what they can do."""

import subprocess
import sys
import tomllib

import pytest
import torch

import dreamformer
import toys
from dreamformer import testing
from dreamformer.data.selection import DataChoice
from dreamformer.diagnostics.diagnose import diagnose
from dreamformer.dream import dream
from dreamformer.interfaces.tokenizer import Latent, Tokenizer
from dreamformer.recipes import load_recipe
from dreamformer.registry import Part, installed
from dreamformer.run import Run
from dreamformer.run.metrics import read_metrics
from dreamformer.training.settings import RecipeChoice
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import LatentSpec, TokenizerConfig


def test_each_recipe_has_its_own_stages_and_sections():
    stages = {name: load_recipe(name).stages for name in ("paper", "hulc", "gaia-1")}
    assert stages == {"paper": ("wm", "agent"), "hulc": ("agent",), "gaia-1": ("wm",)}
    hulc = load_recipe("hulc", ["wm.precision=fp32"])
    assert list(hulc.parts()) == ["language", "agent"]
    with pytest.raises(UserError, match=r"no \[tokenizer\]"):
        hulc.tokenizer  # noqa: B018


def test_a_baseline_saves_no_world_model_but_keeps_one_that_its_run_has(tmp_path):
    data = DataChoice([tmp_path / "play"])
    toys.write_play(tmp_path / "play")
    dreamformer.train("wm", tmp_path / "both", RecipeChoice("tiny", steps=1), data)
    for name, has in (("alone", False), ("both", True)):
        dreamformer.train(
            "agent", tmp_path / name, RecipeChoice("tiny+mcil", steps=1, seed=3), data
        )
        saved = tomllib.loads((tmp_path / name / "recipe.toml").read_text())
        assert ("tokenizer" in saved, "reward" in saved) == (has, False)
    assert dreamformer.load_world_model(tmp_path / "both").dynamics.config.width == 32


def test_the_facade_imports_no_torch():
    script = (
        "import dreamformer, sys; print('torch' in sys.modules, dreamformer.open_data.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [
        b"False",
        b"open_data",
    ]


class ColourConfig(TokenizerConfig):
    """The mean colour."""

    decodes = False

    def latent(self, data):
        return LatentSpec(tokens=1, width=3)


class Colour(Tokenizer):
    def __init__(self, config, data):
        super().__init__()

    def encode(self, views):
        return views["eye"].float().mean((2, 3)).unsqueeze(2) - 127

    def sample(self, code, noise):
        return Latent(code.float(), code.float())


def test_a_tokenizer_may_be_frozen_lack_a_decoder_and_go_uncached(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "colour", type(sys)("colour"))
    sys.modules["colour"].Colour = Colour
    parts = [*installed().parts, (Part("colour", ColourConfig, "colour:Colour"), "tests")]
    monkeypatch.setattr(installed(), "parts", parts)
    testing.check_tokenizer(ColourConfig(name="colour"))
    toys.write_play(tmp_path / "play")
    small = [
        "tokenizer.name=colour",
        *toys.EXACT,
        *(x for x in toys.KEYPOINTS if "tokenizer." not in x),
    ]
    losses = {}
    for cache in ("true", "false"):
        recipe = RecipeChoice("quickstart", [*small, f"tokenizer.cache={cache}"], steps=3)
        for stage in ("wm", "agent"):
            dreamformer.train(stage, tmp_path / cache, recipe, DataChoice([tmp_path / "play"]))
            lines = read_metrics(Run.open(tmp_path / cache).metrics(stage))
            losses.setdefault(cache, []).extend(line["loss"] for line in lines)
        assert len(list((tmp_path / cache).rglob("*.npy"))) == 2 * (cache == "true")
    torch.testing.assert_close(losses["false"], losses["true"])
    assert diagnose(tmp_path / "false", frames=64, labels=2).world_model.views == {}
    with pytest.raises(UserError, match="colour has no decoder"):
        dream(tmp_path / "false")
