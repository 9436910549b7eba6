from math import e, log

import pytest
import torch
from torch import nn

import toys
from dreamformer.nn.noise import Noise
from dreamformer.recipes import load_recipe
from dreamformer_plugins.world_model.config import Contrastive
from dreamformer_plugins.world_model.contrastive import ACCPC, random_crops
from dreamformer_schemas.base import UserError


def worked(real):
    """A query is its state plus its actions, and a key is its target."""
    loss = ACCPC(Contrastive(steps=2, decay=0.75), 1, 1, 1)
    loss.queries = nn.ModuleList(nn.Linear(1 + k, 1, bias=False) for k in range(2))
    loss.keys = nn.ModuleList([nn.Identity(), nn.Identity()])
    for layer in loss.queries:
        nn.init.ones_(layer.weight)
    states, targets, actions = torch.tensor([[1.0, 0, -1], [1, 0, 2], [1, -1, 9]]).view(3, 1, 3, 1)
    return loss(states, targets, actions, torch.tensor([real])).item()


def test_ac_cpc_gives_the_value_worked_by_hand():
    # k = 0: the queries 1, 0, -1 against the keys 1, 0, 2. k = 1: 2, -1 against 0, 2.
    now = (log(e + 1 + e**2) - 1 + log(3) + log(1 / e + 1 + e**-2) + 2) / 3
    next_ = (log(1 + e**4) + log(1 + e**-2) + 2) / 2
    assert worked([1.0, 1, 1]) == pytest.approx((now + 0.75 * next_) / 1.75)


def test_padding_is_neither_a_query_nor_a_key():
    now = (log(e + 1) - 1 + log(2)) / 2
    assert worked([1.0, 1, 0]) == pytest.approx((now + 0.75 * 0) / 1.75)


def test_each_frame_gets_its_own_crop_of_a_quarter_of_its_area_or_more():
    ramp = torch.linspace(0, 255, 32).round().to(torch.uint8)
    picture = torch.stack(torch.broadcast_tensors(ramp, ramp[:, None], ramp * 0 + 7), dim=-1)
    crops = random_crops(picture.expand(10, 20, -1, -1, -1), 0.25, Noise(0)).flatten(0, 1)
    sides = (crops[:, -1, -1, :2].float() - crops[:, 0, 0, :2]) / 255
    areas, aspects = sides.prod(1), sides[:, 0] / sides[:, 1]
    assert 0.24 < areas.min() < 0.3 and areas.max() > 0.9 and (crops[..., 2] == 7).all()
    assert 0.73 < aspects.min() < 0.8 and 1.25 < aspects.max() < 1.36
    assert len(crops[:, 0, 0].unique(dim=0)) > 150


def test_a_divided_batch_gives_the_gradients_of_the_whole(tmp_path):
    data, found = toys.write_play(tmp_path / "play"), []
    for change in ("wm.accumulate=1", "wm.accumulate=2", "wm.contrastive.weight=0"):
        recipe = load_recipe("tiny+twister", [*toys.EXACT, "sequence_model.dropout=0", change])
        found.append(toys.gradients(*toys.learner_and_sampler("wm", recipe, data, None)))
    whole, divided, without = found
    torch.testing.assert_close(divided, whole, rtol=1e-3, atol=1e-4)
    assert {key.partition(".")[0] for key in whole.keys() - without.keys()} == {"contrastive"}


@pytest.mark.parametrize("change", ["wm.tokenizer_first=0.5", "wm.contrastive.steps=12"])
def test_settings_under_which_it_could_not_act_are_refused(change):
    with pytest.raises(UserError, match="contrastive"):
        load_recipe("tiny+twister", [change])
