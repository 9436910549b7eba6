"""Rigid poses, from pictures alone."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.testing import assert_close

import toys
from dreamformer import registry
from dreamformer.data.selection import DataChoice
from dreamformer.loading import load_world_model
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import to_signed
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_plugins.sprites.colours import travelling_colours
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec

TABLE = DataSpec(cameras={"top": (32, 40)}, vectors={"arm": 3}, action_size=4)
ELL = np.array([0, 12, 12 + 4j, 4 + 4j, 4 + 8j, 8j]) - (5 + 3j)  # about its centre
RED, BLUE, GREEN = (208, 48, 48), (48, 48, 208), (48, 208, 48)


def scenes(count, seed):
    """A red L and a blue disc that move, over a green mat that does not; and the L's poses."""
    rng, frames = np.random.default_rng(seed), []
    places = rng.uniform(9, 22, count) + 1j * rng.uniform(9, 23, count)
    angles = rng.uniform(-np.pi, np.pi, count)
    for place, angle, y in zip(places, angles, rng.uniform(4, 28, count), strict=True):
        draw = ImageDraw.Draw(picture := Image.new("RGB", (160, 128), "white"))
        draw.rectangle((10, 10, 60, 60), GREEN)
        draw.polygon([(p.real, p.imag) for p in 4 * (place + ELL * np.exp(1j * angle))], RED)
        draw.circle((140, 4 * y), 12, BLUE)
        frames.append(np.array(picture.reduce(4)))
    return {"top": torch.from_numpy(np.stack(frames))[:, None]}, places, angles


@pytest.fixture(scope="module")
def learnt():
    torch.manual_seed(0)
    config = registry.configure("tokenizer", "sprites", reach=0.5, side=16)
    tokenizer, (views, _, _) = registry.build(config, TABLE), scenes(256, 0)
    tokenizer.initialise(views)
    optimizer = torch.optim.Adam(tokenizer.parameters(), 5e-3)
    for step in range(250):
        optimizer.zero_grad()
        tokenizer.learn({"top": views["top"][step % 32 :: 32]}, Noise(0)).total.backward()
        optimizer.step()
    tokenizer.calibrate(views)
    return tokenizer.requires_grad_(False).eval()


def test_the_colours_that_move_are_found_and_the_still_one_is_not():
    found = travelling_colours(scenes(64, 0)[0]["top"][:, 0], torch.ones(3), 2)
    assert_close(found, to_signed(torch.tensor([RED, BLUE])), atol=0.01, rtol=0)


def test_a_sprite_follows_its_object_to_a_fraction_of_a_pixel(learnt):
    views, places, angles = scenes(64, 1)
    x, y, cos, sin = (learnt.encode(views)[:, 0, 0] * learnt.spread + learnt.mean)[:, :4].numpy().T
    assert np.median(abs(20 * (x + 1j * y) + (20 + 16j) - places)) < 1
    turn = (cos + 1j * sin) * np.exp(-1j * angles)
    assert np.median(abs(np.angle(turn / turn.mean()))) < 0.15


def test_the_angle_of_a_round_object_is_left_out(learnt):
    code = learnt.encode(scenes(16, 1)[0])[:, 0, 0]
    assert code.any(0).tolist() == [True] * 6 + [False] * 2


def test_a_latent_decodes_to_its_own_picture(learnt):
    views, _, _ = scenes(16, 1)
    decoded, truth = learnt.decode(learnt.encode(views))["top"], to_signed(views["top"])
    assert (decoded - truth).square().mean() < (decoded - truth.roll(1, 0)).square().mean() / 5


def test_training_seeds_the_colours_once_and_resumes_as_if_unbroken(tmp_path):
    toys.write_play(tmp_path / "play")
    data, changes = DataChoice([tmp_path / "play"]), ["sequence_model.width=16", "wm.batch_size=4"]
    changes += ["wm.cooldown=0", "wm.tokenizer_first=0"]
    for run, lengths in (("broken", (2, 4)), ("whole", (4,))):
        for steps in lengths:
            train("wm", tmp_path / run, RecipeChoice("pusht", changes, steps), data, previews=0)
    broken, whole = (load_world_model(tmp_path / run).state_dict() for run in ("broken", "whole"))
    assert whole["tokenizer.layers.0.sought"].all()
    assert_close(broken, whole, atol=0, rtol=0)


def test_data_without_a_picture_is_refused():
    with pytest.raises(UserError, match="needs data with a camera"):
        registry.configure("tokenizer", "sprites").latent(TABLE.changed(cameras={}))
