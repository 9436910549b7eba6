"""CompACT's tokenizer learns from cached DINO features."""

import numpy as np
import pytest
import torch

from dreamformer import load_world_model
from dreamformer.bench.synthetic import random_store
from dreamformer.data.latents import CODE
from dreamformer.data.selection import DataChoice
from dreamformer.dreaming.latent_table import LatentTable
from dreamformer.run import Run
from dreamformer.training.dry_run import dry_run
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_plugins.calvin.robot import SPEC
from dreamformer_plugins.dino.features import Features

SMALL = SPEC.changed(cameras={"rgb_static": (16, 16)})


def trained(tmp_path, name, *changes):
    choice = RecipeChoice("tiny+compact", changes, steps=20)
    train("wm", tmp_path / name, choice, DataChoice([tmp_path / "play"]), previews=0)
    return load_world_model(tmp_path / name)


def test_each_frame_passes_through_dino_once_and_gives_the_plain_code(tmp_path, monkeypatch):
    data, seen, forward = (
        random_store(tmp_path / "play", SMALL, 32, episodes=2),
        [],
        Features.forward,
    )

    def counted(self, views):
        seen.append(views["rgb_static"].shape[:2].numel())
        return forward(self, views)

    monkeypatch.setattr(Features, "forward", counted)
    model = trained(tmp_path, "cached")
    assert sum(seen) == data.index.frames
    pictures = torch.tensor(data.read(0, 32, ["rgb_static"])["rgb_static"])[None]
    (cache,) = (tmp_path / "cached/wm/latents").glob("*.npy")
    with torch.no_grad():
        plain = model.tokenizer.encode({"rgb_static": pictures})[0].half().numpy()
    assert (np.load(cache)[CODE][:32] == plain).mean() > 0.99  # fp16 may tip a rounding

    afresh = trained(tmp_path, "afresh", "tokenizer.cache=false")
    torch.testing.assert_close(model.state_dict(), afresh.state_dict(), atol=1e-3, rtol=0)


def test_a_dry_run_counts_both_caches(tmp_path):
    data = random_store(tmp_path / "play", SMALL, 32, episodes=2)
    choice = RecipeChoice("tiny+compact", steps=20)
    estimate = dry_run("wm", tmp_path / "run", choice, DataChoice([tmp_path / "play"]))
    features, tokens, action = 9 * 16 * 2, 4 * 6 * 2, 7 * 4
    size = data.index.frames * (features + tokens + 2 * action)
    assert estimate.disk["latent cache, twice while it is made"] == 2 * size


def test_a_judges_latents_come_from_the_cache_only_under_the_same_weights(tmp_path, monkeypatch):
    data = random_store(tmp_path / "play", SMALL, 32, episodes=2)
    model, recipe = trained(tmp_path, "run"), Run.open(tmp_path / "run").recipe
    plain = LatentTable(model, recipe, data, tmp_path / "nowhere").z
    monkeypatch.setattr(Features, "forward", lambda *_: 1 / 0)
    assert (LatentTable(model, recipe, data, tmp_path / "run/wm/latents").z == plain).mean() > 0.99
    model.tokenizer.head.bias.data += 1
    with pytest.raises(ZeroDivisionError):
        LatentTable(model, recipe, data, tmp_path / "run/wm/latents")
