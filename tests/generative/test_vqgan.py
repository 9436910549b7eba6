import pytest
import torch

import toys
from dreamformer import registry
from dreamformer.nn.imagenet import DEVIATION, MEAN
from dreamformer.nn.noise import Noise
from dreamformer.recipes import load_recipe
from dreamformer_plugins.vqgan.codebook import Codebook
from dreamformer_schemas.base import UserError

PIXELS_ONLY = ("tokenizer.perceptual_weight=0", "tokenizer.distillation_weight=0")


def tokenizer(*changes):
    torch.manual_seed(0)
    return registry.build(load_recipe("gaia-1-tiny", changes).tokenizer, toys.SPEC)


def reached(model, loss):
    named = dict(model.named_parameters())
    gradients = torch.autograd.grad(loss, named.values(), retain_graph=True, allow_unused=True)
    pairs = zip(named, gradients, strict=True)
    return {name.split(".")[0] for name, each in pairs if each is not None and each.any()}


def test_a_code_is_the_nearest_in_direction_and_its_use_is_counted():
    codebook = Codebook(4, 2)
    codebook.vectors.data = torch.tensor([[9.0, 0], [0, 0.1], [-1, 0], [0, -1]])
    z, terms = codebook.quantise(torch.tensor([[3.0, 4], [8, 6]]), commitment=0.25)
    torch.testing.assert_close(z, torch.tensor([[0.0, 1], [1, 0]]))
    expected = {"codebook": 1.25 * (0.36 + 0.04) / 2, "codes_used": 0.5, "perplexity": 2}
    assert {name: value.item() for name, value in terms.items()} == pytest.approx(expected)


def test_each_loss_reaches_its_own_parts():
    vqgan, views = tokenizer(), {"eye": torch.randint(256, (2, 2, 20, 28, 3), dtype=torch.uint8)}
    total, terms = vqgan.learn(views, Noise(0))
    assert "discriminator" in reached(vqgan, total)
    painting = {"encoder", "decoder"}
    assert {name: reached(vqgan, each) for name, each in terms.items() if each.requires_grad} == {
        **dict.fromkeys(["l1", "l2", "perceptual", "adversarial"], painting),
        "codebook": {"encoder", "codebook"},
        "distillation": {"encoder", "student"},
        "discriminator": {"discriminator"},
    }
    assert sum(weight.numel() for weight in vqgan.state_dict().values()) < 1e5  # no teacher


def test_the_teacher_takes_the_features_that_its_own_forward_gives():
    teacher, pictures = tokenizer().teacher, torch.rand(2, 28, 28, 3)
    pixels = ((pictures - torch.tensor(MEAN)) / torch.tensor(DEVIATION)).permute(0, 3, 1, 2)
    patches = teacher.model(pixels).last_hidden_state[:, 1:]
    teacher.config = teacher.config.model_copy(update={"grid": (2, 2)})
    losses = teacher.losses(2 * pictures - 1, 2 * pictures - 1, patches)
    assert [loss.item() for loss in losses.values()] == pytest.approx([0, 0], abs=1e-5)
    assert teacher.losses(pictures, -pictures, patches)["perceptual"] > 0.05


def test_it_learns_to_tell_pictures_apart_by_their_ids():
    vqgan = tokenizer(*PIXELS_ONLY)
    colours = torch.tensor([[250, 0, 0], [0, 250, 0], [0, 0, 250]], dtype=torch.uint8)
    views = {"eye": colours.view(3, 1, 1, 1, 3).expand(-1, -1, 20, 28, -1)}
    optimizer = torch.optim.Adam(vqgan.parameters(), 0.01)
    for _ in range(80):
        optimizer.zero_grad()
        vqgan.learn(views, Noise(0)).total.backward()
        optimizer.step()
    painted = vqgan.decode(vqgan.sample(vqgan.encode(views), Noise(0)).z)["eye"]
    assert (painted - (views["eye"] / 127.5 - 1)).abs().mean() < 0.15


def test_a_teacher_of_another_kind_is_refused():
    with pytest.raises(UserError, match=r"tokenizer\.teacher.*it is a t5 model"):
        _ = tokenizer("tokenizer.teacher=google-t5/t5-small").teacher


def test_t5_pads_a_short_sentence_averages_a_long_one_and_refuses_an_endless_one():
    t5 = registry.build(load_recipe("gaia-1-tiny").language)
    short, long = "open it", "push the red block to the left"
    padded = t5.tokens([short, long], 32)
    assert padded.norm(dim=-1).count_nonzero(1).tolist() == [3, 8]  # with the end mark
    torch.testing.assert_close(t5.tokens([short], 32)[0], padded[0])
    torch.testing.assert_close(t5.tokens([long], 2)[0], padded[1, :8].view(2, 4, -1).mean(1))
    with pytest.raises(UserError, match="T5 reads up to 512"):
        t5.tokens(["word " * 600], 2)
