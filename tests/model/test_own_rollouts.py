"""A sequence model that learns from its own rollouts."""

from math import log

import pytest
import torch

import toys
from dreamformer import testing
from dreamformer.interfaces.algorithm import Step
from dreamformer.interfaces.sequence_model import States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import WHOLE, Noise
from dreamformer.recipes import load_recipe
from dreamformer_plugins.world_model.own_rollouts import _perturbed, rollout_loss

ROLLOUTS = "wm.rollout_steps=3", "wm.context_noise=0.1"


@pytest.mark.parametrize(
    ("number", "huber", "error"), [(0, 0, 2), (10, 0, 2), (0, 2, (1 / 4 + 1 + 2) / 3)]
)
def test_errors_add_up_along_a_rollout(number, huber, error):
    changes = [*toys.KEYPOINTS, "wm.rollout_steps=3", f"sequence_model.huber={huber}"]
    recipe = load_recipe("quickstart", changes)
    still, shape = toys.world_model(recipe).dynamics, recipe.tokenizer.latent(toys.SPEC)
    still.predictor.weight.zero_(), still.predictor.bias.zero_()
    code = torch.arange(12.0).view(1, 12, 1, 1).expand(2, 12, 1, shape.width)  # 1 more each frame
    step = Step(number, Noise(0), WHOLE, {})
    loss = rollout_loss(still, Latent(code, code), torch.zeros(2, 12, 4), shape, recipe.wm, step)
    assert loss.item() == pytest.approx(error / 0.1)


def test_a_category_that_has_changed_counts_more():
    gpt = toys.world_model(toys.tiny("sequence_model.change_weight=3")).dynamics
    gpt.predictor.weight.zero_(), gpt.predictor.bias.zero_()
    classes = torch.tensor([[0] * 8, [5, 5, 0, 0, 0, 0, 0, 0]])
    code = (50 * torch.nn.functional.one_hot(classes, 8).float()).log_softmax(-1).view(1, 2, 1, 64)
    loss = gpt.rollout_loss(States(torch.zeros(1, 2, 32), code), Latent(code, code))
    assert loss.item() == pytest.approx((2 * 3 + 6) * log(8), rel=1e-4)


def test_noise_redraws_that_share_of_the_classes():
    z = torch.eye(4)[0].repeat(4000, 1, 1, 1)
    assert _perturbed(z, 0.4, 4, Noise(0)).mean(0).flatten().tolist() == pytest.approx(
        [0.7, 0.1, 0.1, 0.1], abs=0.02
    )


@pytest.mark.parametrize(("name", "small"), [("tiny", ()), ("quickstart", toys.KEYPOINTS)])
def test_either_latent_trains_and_resumes_with_them(name, small):
    testing.check_training(name, [*small, *ROLLOUTS])
