import shutil
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import toys
from dreamformer import registry, testing
from dreamformer.data.latents import CODE, LatentCache, latents_of
from dreamformer.dreaming.rollout import replay
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise
from dreamformer.recipes import load_recipe
from dreamformer.testing.stand_ins import noise_views
from dreamformer_plugins.compact.fsq import FSQ
from dreamformer_schemas.base import UserError

LEVELS = (8, 8, 8, 5, 5, 5)


def model_of(name, *overrides, spec=toys.SPEC):
    return toys.world_model(load_recipe(f"tiny+{name}", overrides), spec)


def clip(model, frames):
    latent = model.tokenizer.sample(model.tokenizer.encode(noise_views(toys.SPEC, frames)), None)
    return latent.z, Noise(0).normal((2, frames, 4))


def test_the_predictor_sees_all_of_a_frame_and_the_earlier_ones_and_no_later_one():
    model = model_of("dino-wm")
    z, actions = (each.requires_grad_() for each in clip(model, 3))
    predicted = model.dynamics.predict(z, actions)
    for frame in range(3):
        first_token = predicted[:, frame, 0].square().sum()
        for gradient in torch.autograd.grad(first_token, (z, actions), retain_graph=True):
            reaches = gradient.any(-1)
            assert reaches[:, : frame + 1].all() and not reaches[:, frame + 1 :].any()


def test_a_step_predicts_what_training_does_from_the_last_frames_alone():
    model = model_of("dino-wm")
    z, actions = clip(model, 6)
    observed = model.dynamics.observe(Latent(z, z), actions[:, :-1])
    for at in range(5):
        stepped = replay(model.dynamics, observed, at, actions[:, at : at + 1], None).states
        window = slice(max(0, at - 2), at + 1)
        trained = model.dynamics.predict(z[:, window], actions[:, window])
        torch.testing.assert_close(stepped.z[:, 1], trained[:, -1])
        torch.testing.assert_close(stepped.h[:, 1], observed.h[:, at + 1])


def test_readings_weigh_alpha_times_as_much_as_features():
    spec = toys.SENSING.changed(sensors=("arm",))
    tokenizer = model_of("dino-wm", "tokenizer.reading_weight=0.5", spec=spec).tokenizer
    views = noise_views(spec)
    gap = tokenizer.encode(views | {"arm": views["arm"] + 2}) - tokenizer.encode(views)
    assert gap.square().sum(-1).mean() / 16 == pytest.approx(0.5 * 2**2)


def test_calibrating_standardises_the_features_and_changes_no_picture():
    tokenizer, views = model_of("dino-wm").tokenizer, noise_views(toys.SPEC, 50)
    before = tokenizer.decode(tokenizer.encode(views))
    for _ in "ab":
        tokenizer.calibrate(views)
        code = tokenizer.encode(views)
        assert code.mean((0, 1)).abs().max() < 1e-4 and code.std() == pytest.approx(1, 0.01)
        torch.testing.assert_close(tokenizer.decode(code), before)


def test_without_its_decoder_the_tokenizer_is_frozen():
    recipe = load_recipe("tiny+dino-wm", ["tokenizer.decoder_channels=0"])
    testing.check_tokenizer(recipe.tokenizer)
    phases = registry.build(recipe.wm, recipe, toys.SPEC).phases()
    assert [phase.name for phase in phases] == ["dynamics"] and not recipe.tokenizer.decodes


def test_a_dinov3_is_a_setting_and_a_wrong_width_or_kind_is_refused(tmp_path):
    import transformers

    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 4}
    config = transformers.DINOv3ViTConfig(**shape, intermediate_size=8, num_register_tokens=2)
    transformers.DINOv3ViTModel(config).save_pretrained(tmp_path / "v3")
    other = transformers.ViTConfig(**shape, intermediate_size=8, image_size=8)
    transformers.ViTModel(other).save_pretrained(tmp_path / "vit")
    named = ["tokenizer.random_layers=0", f"tokenizer.model={tmp_path / 'v3'}"]
    testing.check_tokenizer(load_recipe("tiny+compact", named).tokenizer)
    tokenizer, views = model_of("dino-wm", *named).tokenizer, noise_views(toys.SPEC)
    assert tokenizer.eval().encode(views).equal(tokenizer.train().encode(views))
    with pytest.raises(UserError, match=r"Set tokenizer\.model_width = 16"):
        model_of("compact", *named, "tokenizer.model_width=32")
    with pytest.raises(UserError, match="is a vit model"):
        model_of("compact", *named, f"tokenizer.model={tmp_path / 'vit'}")


def test_the_real_dinov2_gives_each_patch_in_its_place():
    real = "tokenizer.random_layers=0", "tokenizer.model_width=384"
    tokenizer, picture = model_of("dino-wm", *real).tokenizer, torch.full((1, 2, 42, 42, 3), 255)
    picture[0, 1, 3:11, 31:39, 1:] = 0  # a red square at the top right
    blank, marked = tokenizer.encode({"eye": picture.byte()})[0]
    assert (marked - blank).norm(dim=-1).argmax() == 2


def test_features_are_cached_only_where_the_disk_has_room(tmp_path, monkeypatch, caplog):
    config, tokenizer = load_recipe("tiny+dino-wm").tokenizer, model_of("dino-wm").tokenizer
    data, folder = toys.write_play(tmp_path / "play"), tmp_path / "wm" / "latents"

    def codes(free):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
        (latents := latents_of(data, config, "weights", folder)).fill(tokenizer, toys.CPU)
        return isinstance(latents, LatentCache), latents.read(0, 40, [CODE])[CODE]

    need = 2 * 120 * (9 * 16 * 2 + 4 * 4)  # the pieces, and the file that joins them
    cached, encoded = codes(need - 1)
    assert not cached and not folder.exists() and "no room" in caplog.text
    for free in (need, 0):  # one that has been made stays in use
        cached, kept = codes(free)
        assert cached and np.array_equal(kept, encoded)


def test_each_of_fsqs_64000_codes_survives_the_round_trip_and_the_cache():
    fsq, digits = FSQ(LEVELS), torch.tensor(list(product(*map(range, LEVELS))))
    values = fsq.values(digits)
    assert len(digits) == 64_000 and fsq.digits(values.half()).equal(digits)
    assert fsq(values.atanh()).equal(values)


def test_fsq_rounds_to_even_steps_and_passes_the_gradient_of_a_tanh():
    bounded = torch.tensor([[-0.99, -0.7], [0.1, 0.2], [0.7, 0.8]])
    x = bounded.atanh().requires_grad_()
    values = FSQ((4, 5))(x)
    torch.testing.assert_close(values, torch.tensor([[-1, -0.5], [1 / 3, 0], [1, 1]]))
    torch.testing.assert_close(torch.autograd.grad(values.sum(), x)[0], 1 - bounded**2)


def test_compact_fixes_an_equal_share_of_valid_tokens_in_each_pass():
    model = model_of("compact", "tokenizer.tokens=6", "sequence_model.passes=3")
    dynamics, passes, (z, actions) = model.dynamics, [], clip(model, 1)
    attend = dynamics.attend
    dynamics.attend = lambda *given: passes.append(given[1:]) or attend(*given)
    observed = dynamics.observe(Latent(z, z), actions[:, :0])
    made = replay(dynamics, observed, 0, actions, Noise(0)).states.z[:, 1]
    assert [masked.sum(1).tolist() for _, masked in passes] == [[6, 6], [4, 4], [2, 2]]
    assert all(made[~masked].equal(shown[~masked]) for shown, masked in passes)
    assert dynamics.fsq.values(dynamics.fsq.digits(made)).equal(made)


def test_a_masked_token_cannot_be_seen():
    model = model_of("compact")
    z, actions = clip(model, 2)
    context, masked = model.dynamics.context(z, actions), torch.tensor([[True, False] * 2] * 2)
    outputs = [
        model.dynamics.attend(context, torch.where(changed[..., None], -z[:, 0], z[:, 0]), masked)
        for changed in (masked & False, masked, ~masked)
    ]
    assert outputs[0].equal(outputs[1]) and not outputs[0].allclose(outputs[2])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("compact", "tokenizer.name=dinov2", "needs FSQ's tokens"),
        ("dino-wm", "tokenizer.name=categorical-vae", "needs continuous tokens"),
        ("dino-wm", "sequence_model.history=7", "leaves nothing to predict"),
        ("dino-wm", "sequence_model.frame_skip=5", "sequence_length above 15"),
        ("dino-wm", "sequence_model.frame_skip=2", "needs differentiable rollouts"),
    ],
)
def test_parts_that_do_not_fit_are_refused(name, change, message):
    with pytest.raises(UserError, match=message):
        load_recipe(f"tiny+{name}", [change]).check_world_model(toys.CALVIN)


def test_with_a_frame_skip_dreams_move_once_in_so_many_steps_as_it_was_trained():
    model = model_of("dino-wm", "sequence_model.frame_skip=2", "sequence_model.history=2")
    dynamics, (z, actions) = model.dynamics.eval(), clip(model, 7)
    joined = actions[:, 1:5].reshape(2, 2, -1)
    expected = dynamics.predict(z[:, [1, 3]], joined)[:, -1]
    observed = dynamics.observe(Latent(z, z), actions[:, :-1])
    dreamt = replay(dynamics, observed, 3, actions[:, 3:6], Noise(0)).states
    assert dreamt.z[:, 1].equal(z[:, 3]) and dreamt.z[:, 3].equal(dreamt.z[:, 2])
    torch.testing.assert_close(dreamt.z[:, 2], expected)
    torch.testing.assert_close(dreamt.h[:, 2], observed.h[:, 5])

    error = (dynamics.predict(z[:, [1, 3]], joined) - z[:, [3, 5]]).square().mean()
    loss = dynamics.losses(Latent(z[:, 1:], z[:, 1:]), actions[:, 1:6], 0).total
    torch.testing.assert_close(loss, error)


def test_compact_learns_nothing_from_the_frames_that_it_skips():
    model = model_of("compact", "sequence_model.frame_skip=2", "sequence_model.history=2")
    dynamics, (z, actions) = model.dynamics.eval(), clip(model, 5)

    def loss(flipped):
        other = z.clone()
        other[:, flipped] *= -1
        return dynamics.losses(Latent(other, other), actions[:, :-1], 0).total

    assert loss([]) == loss([1, 3]) != loss([2])
