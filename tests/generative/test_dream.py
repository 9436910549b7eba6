"""`dream` and `cost`, on every kind of world model."""

from math import log10

import av
import numpy as np
import pytest
from PIL import Image

from dreamformer.bench import rollouts
from dreamformer.data.selection import DataChoice
from dreamformer.data.sources import open_data
from dreamformer.dream import DreamSettings, dream
from dreamformer.dreaming.clips import Clips, at_labels
from dreamformer.dreaming.dreamer import Dreamer
from dreamformer.dreaming.errors import Errors
from dreamformer.loading import load_world_model
from dreamformer.run import Run
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import RolloutSize
from dreamformer_schemas.data import Label
from support import succeeds_here
from trainers import stop_at


def first_clip(play):
    frames = open_data([play]).read(0, 7, ["eye", "action"])
    return {name: values[None] for name, values in frames.items()}


def test_errors_by_hand():
    last = np.zeros((1, 1, 2, 2, 3), np.uint8)
    truth = last.repeat(2, axis=1)
    truth[0, 1, 0, 0], truth[0, 1, 0, 1, 0] = 51, 25  # the second is too little to count as moving
    curve = Errors.of(last, truth, last).curve()
    assert curve.moving == [None, pytest.approx(20 * log10(5))]
    assert curve.overall[1] == pytest.approx(10 * log10(255**2 / (51**2 / 4 + 25**2 / 12)))


def test_a_lead_that_every_clip_shares_has_no_spread_and_an_even_one_spans_zero():
    def errors(*moving):
        column = np.array(moving, float)[:, None]
        return Errors(column, column, np.ones_like(column))

    assert errors(1, 2).gain_over(errors(10, 20)) is None
    assert errors(*[1, 2] * 10).gain_over(errors(*[10, 20] * 10)) == [pytest.approx((10, 10))]
    ((low, high),) = errors(*[1, 9] * 10).gain_over(errors(*[9, 1] * 10))
    assert low < -1 and high > 1


def test_a_labelled_clip_lies_in_its_label_and_its_rival_is_of_another_task(labelled_play):
    clips = at_labels(open_data([labelled_play]).index, 9, context=3, horizon=11, seed=0)
    assert clips.held_out and sorted(clips.starts) == [80 + 13 - 2, 80 + 26 - 2]
    labels = tuple(Label(start=0, stop=1, text=str(n), task=t) for n, t in enumerate("aaba"))
    assert Clips(np.arange(4), True, labels).rivals() == [2, 2, 3, 2]
    assert Clips(np.arange(2), True, labels[:2]).rivals() == []


@pytest.mark.parametrize("name", ["gaia-1", "worlddreamer"])
def test_a_dream_depends_on_what_it_is_given_and_on_nothing_else(name, trained, labelled_play):
    run, frames = Run.open(trained(name)), first_clip(labelled_play)
    later = frames | {"eye": np.hstack([frames["eye"][:, :2], 255 - frames["eye"][:, 2:]])}
    steered = frames | {"action": -50 * frames["action"]}
    for actions in (False, True):
        guided = run.recipe.sequence_model.model_copy(
            update={"guidance": (500, 500) if name == "gaia-1" else 500}
        )
        dreamer = Dreamer(run, DreamSettings(texts=["x"], actions=actions), "cpu")
        dreamer.model.dynamics.config = guided  # a model this brief heeds its prompt but little
        dreamt = dreamer(frames, 2, ["open the drawer"], 0)["eye"]
        assert np.array_equal(dreamer(later, 2, ["open the drawer"], 0)["eye"], dreamt)
        assert np.array_equal(dreamer(steered, 2, ["open the drawer"], 0)["eye"], dreamt) != actions
        assert not np.array_equal(dreamer(frames, 2, ["lift a block"], 0)["eye"], dreamt)


def test_inpainting_hides_every_token_that_the_box_touches(trained):
    dreamer = Dreamer(Run.open(trained("iris")), DreamSettings(inpaint=(5, 6, 10, 14)), "cpu")
    assert (~dreamer.outside).nonzero().flatten().tolist() == [4, 5]  # cells of 5 x 7 pixels
    scores = [
        dream(trained("iris"), DreamSettings(horizon=1, inpaint=box)).psnr["eye"].last_frame
        for box in (None, (0, 0, 20, 28), (5, 6, 10, 14))
    ]
    assert scores[0] == scores[1] != scores[2]


def test_the_tokenizer_paints_until_the_decoder_has_learnt(
    tmp_path, labelled_play, trained, caplog
):
    stop_at(6, "wm", tmp_path, RecipeChoice("gaia-1-tiny"), DataChoice([labelled_play]))
    with pytest.raises(UserError, match="--interpolate needs the video decoder"):
        dream(tmp_path, DreamSettings(horizon=2, doublings=1))
    assert load_world_model(Run.open(tmp_path)).decoder is None and "not begun" in caplog.text
    assert load_world_model(Run.open(trained("gaia-1"))).decoder


def test_the_command_shows_each_sentence_and_scores_each_step(trained):
    options = "--context", 0, "--horizon", 5, "--clips", 1, "--score", 3, "--interpolate", 1
    texts = "--text", "[red]open", "--text", "é", "--actions"
    result = succeeds_here("dream", "--run", trained("gaia-1"), *options, *texts)
    ahead = result["ahead"]["eye"]
    assert result["clips"] == 3 and ahead["gain"] is None
    assert [len(curve["moving"]) for curve in (*ahead["dreams"], ahead["shuffled"])] == [5] * 3
    assert Image.open(result["picture"]).height // 128 == 3
    with av.open(result["video"]) as video:
        assert sum(1 for _ in video.decode(video=0)) == 11
    plain = dream(trained("gaia-1"), DreamSettings(context=0, horizon=5, clips=1))
    assert plain.picture != result["picture"]


def test_a_model_with_states_follows_a_sentence_through_its_agent(tmp_path, labelled_play):
    train("wm", tmp_path, RecipeChoice("tiny", steps=2), DataChoice([labelled_play]))
    with pytest.raises(UserError, match="only after `train agent`"):
        dream(tmp_path, DreamSettings(texts=["go"]))
    train("agent", tmp_path, RecipeChoice(steps=2))
    assert dream(tmp_path, DreamSettings(context=1, labels=True)).ahead["eye"].shuffled
    dreamer = Dreamer(Run.open(tmp_path), DreamSettings(texts=["go"]), "cpu")
    frames = first_clip(labelled_play)
    steered = frames | {"action": -50 * frames["action"]}
    assert np.array_equal(*(dreamer(each, 1, ["go"], 0)["eye"] for each in (frames, steered)))


@pytest.mark.parametrize(
    ("name", "asked", "message"),
    [
        ("iris", {"texts": ["go"]}, "its text_tokens is 0"),
        ("iris", {"actions": False}, "conditioning.none is 0"),
        ("iris", {"doublings": 1}, "needs a model with a video decoder"),
        ("iris", {"inpaint": (0, 0, 21, 5)}, "inside the 20x28 picture"),
        ("iris", {"overrides": ["sequence_model.width=64"]}, "other settings"),
        ("iris", {"scored": 10**9}, "up to 10,000"),
        ("worlddreamer", {"overrides": ["sequence_model.overlap=4"]}, "leaves nothing to predict"),
        ("gaia-1", {"overrides": ["decoder={}"]}, "decoder.name"),
        ("gaia-1", {"texts": [" "]}, "1 to 1000 characters"),
        ("gaia-1", {"texts": ["go"], "labels": True}, "Leave out --text"),
        ("gaia-1", {"labels": True, "horizon": 12}, "No label lasts 12 frames"),
    ],
)
def test_what_a_model_cannot_give_is_refused(trained, name, asked, message):
    with pytest.raises(UserError, match=message):
        dream(trained(name), DreamSettings(**asked))


def test_cost_measures_every_sequence_model_and_a_trained_run(trained, monkeypatch):
    monkeypatch.setattr(rollouts, "in_new_process", lambda work, *given: work(*given))
    size = RolloutSize(horizon=3, context=1, batch=1, width=16, depth=1, repeats=1)
    rows = rollouts.measure_rollouts(size).rows
    tokens = {
        "gpt": 1,
        "continuous-gpt": 1,
        "rssm": 1,
        "dino-wm": 64,
        "compact": 8,
        "iris": 16,
        "gaia-1": 64,
        "worlddreamer": 64,
    }
    assert {row.name: row.tokens_per_frame for row in rows} == tokens
    latents, pictures = rollouts.measure_rollouts(size, [trained("gaia-1")]).rows
    assert latents.parameters < pictures.parameters
    with pytest.raises(UserError, match="--width 18"):
        rollouts.measure_rollouts(size.model_copy(update={"width": 18}))
