"""Episodes and labels that are shorter than a window, and labels that are far longer."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import toys
from dreamformer import registry
from dreamformer.data.windows import REAL
from dreamformer.interfaces.algorithm import Step
from dreamformer.interfaces.video_model import Prompt
from dreamformer.nn.noise import WHOLE, Noise
from dreamformer.recipes import load_recipe
from dreamformer.testing.stand_ins import noise_frames, noise_latent
from dreamformer_plugins.actor.demonstrations import Demonstrations
from dreamformer_plugins.world_model.samplers import windows
from dreamformer_schemas.data import Label


def numbered(lengths, labels=()):
    frames = {"frame": np.arange(sum(lengths)), "action": np.ones((sum(lengths), 4), "f4")}
    return toys.in_memory(toys.SPEC, lengths, frames, labels)


def test_every_frame_of_short_episodes_is_drawn_about_as_often_as_any():
    data = numbered([14, *[5] * 10])
    batch = windows(data, "training", 4000, 12, ["frame"])(np.random.default_rng(0), WHOLE)
    assert batch["frame"][batch[REAL]].unique().tolist() == list(range(64))
    short = batch["frame"][:, 0] >= 14
    assert short.float().mean() == pytest.approx(50 / 62, abs=0.03)
    assert batch[REAL].sum(1).equal(torch.where(short, 5, 12))
    assert batch["frame"][short, 4:].diff().eq(0).all()


@pytest.mark.parametrize("name", ["tiny", "tiny+lumos"])
def test_padding_plays_no_part_in_a_world_models_loss(name):
    recipe = load_recipe(name)
    stage = registry.build(recipe.wm, recipe, toys.SPEC).eval()

    def loss(seed, real):
        frames, other = (noise_frames(toys.SPEC, 12, np.random.default_rng(s)) for s in (0, seed))
        batch = {
            k: torch.tensor(np.concatenate([v[:5], other[k][5:]]))[None] for k, v in frames.items()
        }
        mask = {REAL: torch.arange(12)[None] < real} if real else {}
        return stage(batch | mask, Step(0, Noise(0), WHOLE, {})).total.item()

    assert loss(1, 5) == pytest.approx(loss(2, 5), rel=1e-6)
    assert loss(1, 12) == pytest.approx(loss(1, None), rel=1e-5)
    assert loss(1, 12) != pytest.approx(loss(2, 12), rel=1e-5)


def test_padding_plays_no_part_in_the_continuous_gpts_loss():
    recipe = load_recipe("quickstart", toys.KEYPOINTS)
    model, shape = toys.world_model(recipe).dynamics, recipe.tokenizer.latent(toys.SPEC)
    latent, actions = noise_latent(shape, 8, 0), Noise(1).uniform((2, 7, 4))
    padded = replace(latent, real=(torch.arange(8) < 5).expand(2, 8))
    short = replace(latent, code=latent.code[:, :5], z=latent.z[:, :5])
    expected = model.losses(short, actions[:, :4], 0).total.item()
    assert model.losses(padded, actions, 0).total.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["iris-tiny", "worlddreamer-tiny"])
def test_padding_plays_no_part_in_a_video_models_loss(name):
    recipe = load_recipe(name)
    spec = toys.SPEC.changed(cameras={"rgb_static": (32, 32)})
    model, length = toys.world_model(recipe, spec).dynamics, recipe.wm.sequence_length
    ids, other = (
        noise_latent(recipe.tokenizer.latent(spec), length, s).code[..., 0] for s in (0, 1)
    )
    given, real = torch.ones(2, length, dtype=bool), (torch.arange(length) < 2).expand(2, -1)
    prompt = Prompt(
        torch.zeros(2, length, 4), given, torch.zeros(2, length, *model.text_shape), ~given
    )

    def losses(prompt):
        clips = ids, ids.where(real[..., None], other)
        return [model.losses(clip, prompt, Noise(0)).total.item() for clip in clips]

    first, second = losses(replace(prompt, real=real))
    assert first == pytest.approx(second, rel=1e-6) and len(set(losses(prompt))) == 2


def demonstrations(lengths, spans, recipe="paper"):
    labels = [Label(start=start, stop=stop, text=f"do {start}") for start, stop in spans]
    config = load_recipe(recipe).agent
    context = config.context, config.short_context_share
    data = numbered(lengths, labels)
    return Demonstrations(config, data, "training", toys.RandomWords(), ["frame"], *context)


def test_short_labels_are_drawn_and_a_useless_one_is_stated(caplog):
    sampler = demonstrations([200], [(20, 25), (40, 62), (100, 101)])
    assert "1 of the 3 training labels cannot be used" in caplog.text
    batch = sampler(np.random.default_rng(0), WHOLE)
    firsts = batch["frame"][batch["has_sentence"], -32]
    assert firsts.unique().tolist() == [20, 40, 41, 42]
    assert batch["length"][batch["has_sentence"]][firsts == 20].unique().tolist() == [5]


def test_labels_that_fill_short_episodes_get_the_context_that_fits():
    batch = demonstrations([10, 10], [(0, 10), (10, 20)])(np.random.default_rng(1), WHOLE)
    assert batch["frame"].shape[1] <= 8 + 32 and batch["length"].min() >= 2


def test_one_sentence_for_a_long_episode_aligns_as_many_rows_as_calvins_labels():
    def aligned(sampler):
        batches = [sampler(np.random.default_rng(seed), WHOLE) for seed in range(8)]
        return torch.cat([batch["frame"][batch["aligned"], -32] for batch in batches])

    short = aligned(demonstrations([900], [(100, 164), (300, 364)]))
    long = aligned(demonstrations([900, 900], [(0, 900), (900, 1800)]))
    assert len(short) / 8 == pytest.approx(256 * 8 / 45, rel=0.15)
    assert len(long) == pytest.approx(len(short), rel=0.15)
    assert (long % 900).min() > 700  # they still show how the episode ends
