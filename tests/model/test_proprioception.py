"""The robot's own readings, in each tokenizer that an agent uses."""

import numpy as np
import pytest
import torch

import toys
from dreamformer import registry, testing
from dreamformer.data.latents import LatentCache
from dreamformer.nn.noise import Noise
from dreamformer.recipes import load_recipe
from dreamformer.testing.stand_ins import noise_frames, noise_views
from dreamformer_schemas.base import UserError

SPEC = toys.SPEC.changed(vectors={"arm": 3, "truth": 2}, sensors=("arm",))
SENSORS = "tokenizer.proprioception=sensors"


@pytest.mark.parametrize("name", ["tiny", "tiny+lumos", "quickstart"])
def test_the_code_follows_the_readings(name):
    config = load_recipe(name, [SENSORS]).tokenizer
    assert config.fields(SPEC) == ("eye", "arm")
    testing.check_tokenizer(config, SPEC)
    tokenizer, views = registry.build(config, SPEC), noise_views(SPEC)
    assert not tokenizer.encode(views).allclose(tokenizer.encode(views | {"arm": -views["arm"]}))


def test_the_categorical_latent_learns_to_hold_them():
    torch.manual_seed(0)
    tokenizer = registry.build(toys.tiny(SENSORS).tokenizer, SPEC)
    optimizer, black = torch.optim.Adam(tokenizer.parameters(), 1e-2), torch.zeros(16, 1, 20, 28, 3)
    views = {"eye": black.byte(), "arm": torch.linspace(-1, 1, 16).view(16, 1, 1).expand(16, 1, 3)}
    for step in range(120):
        optimizer.zero_grad()
        tokenizer.learn(views, Noise(step)).total.backward()
        optimizer.step()
    z = tokenizer.sample(tokenizer.encode(views), Noise(0)).z
    assert (tokenizer.reader(z[:, :, 0]) - views["arm"]).abs().mean() < 0.25  # a constant: 0.53


def test_what_the_robot_cannot_sense_is_refused():
    config = toys.tiny("tokenizer.proprioception={truth=[0]}").tokenizer
    with pytest.raises(UserError, match="truth, which the robot cannot sense"):
        config.fields(SPEC)


def test_a_latent_beyond_fp16_names_its_frame(tmp_path):
    recipe = load_recipe("quickstart", [SENSORS])
    frames = noise_frames(SPEC, 9, np.random.default_rng(0))
    frames["arm"][6, 1] = 1e6
    cache = LatentCache(toys.in_memory(SPEC, [9], frames), recipe.tokenizer, "", tmp_path)
    with pytest.raises(UserError, match=r"frames 6-6 .* spike"):
        cache.fill(registry.build(recipe.tokenizer, SPEC), toys.CPU)
