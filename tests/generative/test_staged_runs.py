"""The generative recipes, through `train`."""

from itertools import pairwise

import numpy as np
import pytest
import safetensors.torch
import torch

import toys
from dreamformer.data.latents import CODE, LatentCache
from dreamformer.data.selection import DataChoice
from dreamformer.data.sources import open_data
from dreamformer.diagnostics.diagnose import diagnose
from dreamformer.dream import DreamSettings, dream
from dreamformer.evaluation.report import write_report
from dreamformer.loading import build_world_model, load_world_model
from dreamformer.nn.noise import WHOLE
from dreamformer.quickstart import quickstart
from dreamformer.recipes import load_recipe
from dreamformer.run import Run
from dreamformer.run.metrics import read_metrics
from dreamformer.runtime.signals import Stopped
from dreamformer.training.checkpoints import Checkpoints
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_plugins.world_model import samplers
from dreamformer_plugins.world_model.sentences import sentences_by_frame
from dreamformer_schemas.base import UserError
from trainers import outcome, settings
from trainers import train as train_apart

NAMES = ["gaia-1", "worlddreamer", "iris"]
UNAIDED = [
    *("tokenizer.perceptual_weight=0", "tokenizer.distillation_weight=0"),
    "sequence_model.text_tokens=0",
]


@pytest.mark.parametrize("name", NAMES)
def test_each_recipe_fits_calvin_and_its_test_size_has_its_parts(name):
    full, tiny = load_recipe(name), load_recipe(f"{name}-tiny")
    full.check_world_model(toys.CALVIN)
    assert {k: p.name for k, p in full.parts().items()} == {
        k: p.name for k, p in tiny.parts().items()
    }
    assert (bool(full.decoder), bool(full.text_tokens)) == (name == "gaia-1", name != "iris")
    assert (full.tokenizer.latent(toys.CALVIN).tokens == 16) == (name == "iris")


def test_the_parts_defaults_are_gaias_size():
    own = ["tokenizer.name=vq-gan", "sequence_model.name=gaia-1", "decoder.name=video-diffusion"]
    recipe = load_recipe("paper", [*own, "wm.name=staged", "language.name=t5"])
    with torch.device("meta"):
        model = build_world_model(recipe, toys.CALVIN.model_copy(update={"action_size": 2}))
    assert model.dynamics.slots.count == 610
    assert sum(weight.numel() for weight in model.dynamics.parameters()) == pytest.approx(
        6.5e9, 0.02
    )


@pytest.mark.parametrize("name", NAMES)
def test_the_tokens_are_cached_once_and_the_run_can_be_diagnosed(name, trained, labelled_play):
    run = Run.open(trained(name))
    (cache,) = run.path.glob("wm/latents/*")
    frames = torch.from_numpy(open_data([labelled_play]).read(0, 40, ["eye"])["eye"])
    ids = load_world_model(run, device="cpu").tokenizer.encode({"eye": frames[None]})[0]
    assert (np.load(cache)[CODE][:40] == ids.numpy()).mean() > 0.95  # it was filled in bf16
    assert 0 < read_metrics(run.metrics("wm"))[0]["codes_used"] <= 1
    found = diagnose(run.path, frames=64, labels=2)
    # Two frames of uniform noise are 10 log10(6) dB apart, and a blur of one is nearer.
    assert found.world_model.views["eye"].last_frame == pytest.approx(7.75, abs=0.15)
    assert found.world_model.views["eye"].dream > 8.5 and found.replay_success.labels == 2
    assert "codes_used" in write_report(run.path).read_text(encoding="utf-8")


def test_each_phase_trains_its_own_part_and_a_run_stopped_in_each_ends_as_an_unbroken_one(
    tmp_path, trained, labelled_play, monkeypatch
):
    choice = RecipeChoice("gaia-1-tiny", ["wm.checkpoint_every=1"])
    save, fill, weights, encodings = Checkpoints.save, LatentCache._join, [], []

    def save_and_stop(self, state):
        save(self, state)
        weights.append(safetensors.torch.load(self.weights.read_bytes()))
        if state.step in (2, 4, 6, 10):
            raise Stopped

    monkeypatch.setattr(Checkpoints, "save", save_and_stop)
    monkeypatch.setattr(LatentCache, "_join", lambda *given: encodings.append(fill(*given)))
    for _ in range(4):
        with pytest.raises(Stopped):
            train("wm", tmp_path, choice, DataChoice([labelled_play]), device="cpu")
    train("wm", tmp_path, device="cpu")
    assert outcome(tmp_path, "wm") == outcome(trained("gaia-1"), "wm") and len(encodings) == 1
    changed = [
        {key.split(".")[0] for key in before if not torch.equal(before[key], after[key])}
        for before, after in pairwise(weights)
    ]
    assert changed == [{"tokenizer"}] * 3 + [{"dynamics"}] * 5 + [{"decoder"}] * 3


def test_two_processes_have_the_losses_of_one(tmp_path, labelled_play):
    changes = [*UNAIDED, "wm.precision=fp32"]
    train("wm", tmp_path / "one", RecipeChoice("gaia-1-tiny", changes), DataChoice([labelled_play]))
    arguments = "--recipe", "gaia-1-tiny", "--data", labelled_play, *settings(*changes)
    train_apart("wm", tmp_path / "two", *arguments, processes=2)
    one, two = ([line["loss"] for line in outcome(tmp_path / n, "wm")[1]] for n in ("one", "two"))
    assert two == pytest.approx(one, rel=1e-2)


def test_each_frame_of_a_clip_has_its_own_labels_sentence(labelled_play, monkeypatch):
    def places(data, starts, length, fields, lengths):
        return {"frame": starts[:, None] + np.arange(length)}

    monkeypatch.setattr(samplers, "read_windows", places)
    data = open_data([labelled_play])
    texts, numbers = sentences_by_frame(data.index)
    tokens = np.array([*range(1, len(texts) + 1), 0], np.float16)
    sample = samplers.prompted_clips(data, "training", 200, 4, 1, (tokens, numbers))
    batch = sample(np.random.default_rng(0), WHOLE)
    assert batch[samplers.HAS_TEXT][:, 0].all() and batch["frame"].max() < 80
    assert (batch["frame"] // 40).diff().eq(0).all()
    columns = (batch[key].flatten().tolist() for key in ("frame", samplers.TEXT, samplers.HAS_TEXT))
    for frame, token, given in zip(*columns, strict=True):
        own = [label.text for label in data.index.labels if label.start <= frame < label.stop]
        assert own == ([texts[int(token) - 1]] if given else [])


def test_an_agent_is_refused_with_the_reason_before_anything_loads(tmp_path, trained, monkeypatch):
    run, new = trained("gaia-1"), tmp_path / "new"
    monkeypatch.setattr("dreamformer.training.stages.open_stage_data", None)
    for attempt in (
        lambda: train("agent", run),
        lambda: train("agent", new, world_model=run),
        lambda: train("agent", new, RecipeChoice("worlddreamer")),
        lambda: quickstart(new, RecipeChoice("iris")),
    ):
        with pytest.raises(UserError, match=r"differentiable rollouts; \S+ samples token ids"):
            attempt()
    assert not new.exists() and not (run / "agent").exists()


@pytest.mark.parametrize(
    ("recipe", "change", "message"),
    [
        ("gaia-1-tiny", "wm.name=end-to-end", "end-to-end cannot train gaia-1"),
        ("tiny", "wm.name=staged", "staged cannot train gpt"),
        ("tiny", "decoder.name=video-diffusion", "trains no decoder"),
        ("tiny", "tokenizer.name=vq-gan", "gives 576 discrete"),
        ("tiny", "tokenizer.cameras=['nose']", "names the camera nose"),
        ("gaia-1-tiny", "tokenizer.name=keypoints", "needs a grid of token ids"),
        ("gaia-1-tiny", "tokenizer.camera=nose", "names the camera nose"),
        ("gaia-1-tiny", "sequence_model.conditioning.none=0.5", "add up to 1.3"),
        ("gaia-1-tiny", "wm.decoder.share=0.7", "leave some"),
        ("gaia-1-tiny", "wm.decoder.share=0", "above 0"),
        ("gaia-1-tiny", "sequence_model.conditioning={none=0, actions=0.45}", "guidance needs"),
        (
            "worlddreamer-tiny",
            "sequence_model.conditioning={none=0, actions=0.45}",
            "guidance needs",
        ),
        ("gaia-1-tiny", "decoder.strides=[20]", "decoder.strides = 81"),
        ("gaia-1-tiny", "decoder.size=[10, 16]", "a multiple of 4"),
        ("gaia-1-tiny", "language.width=3", "Set language.width = 512"),
        ("gaia-1-tiny", "tokenizer.teacher_width=3", "teacher_width = 384"),
        ("worlddreamer-tiny", "sequence_model.patches=3", "does not divide a side"),
    ],
)
def test_parts_that_do_not_fit_are_refused(tmp_path, labelled_play, recipe, change, message):
    with pytest.raises(UserError, match=message):
        train("wm", tmp_path, RecipeChoice(recipe, [change]), DataChoice([labelled_play]))
    assert not (tmp_path / "wm" / "model.safetensors").exists()


def test_a_model_keeps_the_language_model_that_it_trained_with(trained, monkeypatch):
    run = trained("worlddreamer")
    monkeypatch.setattr("dreamformer_plugins.language.t5.fingerprint", lambda *_: "another")
    for attempt in (lambda: dream(run, DreamSettings(texts=["go"])), lambda: train("wm", run)):
        with pytest.raises(UserError, match="has changed"):
            attempt()
    with pytest.raises(UserError, match=r"language\.name"):
        train("wm", run, RecipeChoice(overrides=["language.name=sentence-transformer"]))


def test_play_with_no_labels_trains_a_model_that_says_it_knows_no_text(tmp_path):
    toys.write_play(tmp_path / "play", labelled=False)
    train(
        "wm", tmp_path, RecipeChoice("worlddreamer-tiny", steps=4), DataChoice([tmp_path / "play"])
    )
    assert dream(tmp_path, DreamSettings(horizon=2)).held_out
    with pytest.raises(UserError, match="its data had no labels"):
        dream(tmp_path, DreamSettings(texts=["go"]))
