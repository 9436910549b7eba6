"""Negative prompts, stylisation and stills."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from dreamformer import registry
from dreamformer.data.sources import open_data
from dreamformer.dream import DreamSettings, dream
from dreamformer.dreaming.dreamer import Dreamer
from dreamformer.interfaces.video_model import Prompt
from dreamformer.nn.noise import Noise
from dreamformer.run import Run
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import LatentSpec

IDS = (11 * Noise(0).uniform((2, 4, 8))).long()
GIVEN, NOTHING = torch.ones(2, 4, dtype=torch.bool), torch.zeros_like(IDS, dtype=torch.bool)
PROMPT = Prompt(Noise(1).normal((2, 4, 3)), GIVEN, Noise(2).normal((2, 4, 2, 5)), GIVEN)


def model(name, **settings):
    sizes = {"width": 16, "blocks": 1, "heads": 2, "text_tokens": 2, "shortcuts": True, "top_k": 1}
    torch.manual_seed(0)
    config = registry.configure("sequence_model", name, **sizes | settings)
    return registry.build(
        config, LatentSpec(tokens=8, width=3, vocabulary=11, grid=(2, 4)), 3, 4, 5
    )


@pytest.mark.parametrize(
    ("name", "on", "off"), [("gaia-1", (3, 3), (0, 0)), ("worlddreamer", 3, 0)]
)
def test_guidance_steers_away_from_a_negative_prompt(name, on, off):
    def made(guidance, negative=None):
        prompt = replace(PROMPT, negative=negative)
        return model(name, guidance=guidance).generate(IDS, NOTHING, prompt, Noise(0))

    assert made(on, PROMPT.text).equal(made(off))  # (1 + s) x - s x = x
    assert len({str(each) for each in (made(off), made(on), made(on, -PROMPT.text))}) == 3
    with pytest.raises(UserError, match="through guidance"):
        made(off, PROMPT.text)


def test_a_still_is_learnt_with_no_other_frame_and_no_action():
    dreamer = model("worlddreamer", still_weight=0.5, prefix_share=1).eval()

    def losses(ids=IDS, **changes):
        return dreamer.losses(ids, replace(PROMPT, **changes), Noise(0))

    total, terms = losses()
    assert terms["still"] > 0 and total == terms["dynamics"] + 0.5 * terms["still"]
    other = losses(torch.cat([IDS[:, :1], 10 - IDS[:, 1:]], 1), actions=-PROMPT.actions).terms
    assert other["still"] == terms["still"] and other["dynamics"] != terms["dynamics"]
    assert losses(text=-PROMPT.text).terms["still"] != terms["still"]


def test_stylising_draws_a_share_of_the_tokens_again_and_keeps_the_rest(trained, labelled_play):
    run, asked = Run.open(trained("worlddreamer")), DreamSettings(texts=["go"], stylise=0.25)
    dreamer, calls = Dreamer(run, replace(asked, negative="stop"), "cpu"), []
    generate = dreamer.model.dynamics.generate
    dreamer.model.dynamics.generate = lambda *given: calls.append(given) or generate(*given)
    data = open_data([labelled_play])
    frames = {name: values[None] for name, values in data.read(0, 3, ["eye", "action"]).items()}
    dreamer(frames, asked.lengths(run, data.index)[0], ["go"], 0)
    ((ids, known, prompt, _),) = calls
    real = dreamer.model.tokenizer.encode({"eye": torch.from_numpy(frames["eye"])})
    assert ids.equal(real[..., 0]) and (~known).sum(2).tolist() == [[4, 4, 4]]
    assert prompt.negative[0, 1].equal(dreamer.language.tokens(["stop"], 2)[0])
    boxed = Dreamer(run, DreamSettings(stylise=0.5, inpaint=(0, 0, 10, 14)), "cpu").outside
    assert len(drawn := np.flatnonzero(~boxed.numpy())) == 2 and set(drawn) < {0, 1, 4, 5}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"negative": "stop"}, "goes with --text"),
        ({"negative": " ", "texts": ["go"]}, "takes a sentence"),
        ({"stylise": 1.5}, "from 0 to 1"),
        ({"stylise": float("nan")}, "from 0 to 1"),
    ],
)
def test_what_makes_no_sense_is_refused(trained, asked, message):
    with pytest.raises(UserError, match=message):
        dream(trained("worlddreamer"), DreamSettings(**asked))
