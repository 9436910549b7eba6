"""What GAIA-1's and WorldDreamer's Transformers may see, and how they sample."""

from dataclasses import replace
from math import cos, pi

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from dreamformer import registry
from dreamformer.interfaces.video_model import Prompt
from dreamformer.nn.noise import Noise
from dreamformer.nn.tokens import change_weights, draw, guide
from dreamformer.nn.transformer import attention
from dreamformer_plugins.gaia.model import Cache
from dreamformer_schemas.parts import LatentSpec
from dreamformer_schemas.video import Conditioning

LATENT = LatentSpec(tokens=8, width=3, vocabulary=11, grid=(2, 4))
FRAMES = 4
LAYOUTS = [
    {},
    {"shortcuts": True},
    {"shortcuts": True, "text_tokens": 0, "action_tokens": "one"},
]


def model(name, **settings):
    sizes = {"width": 16, "blocks": 3, "heads": 2, "text_tokens": 2}
    config = registry.configure("sequence_model", name, **sizes | settings)
    torch.manual_seed(0)
    built = registry.build(config, LATENT, 3, FRAMES, 5).double().eval()
    for weight in built.requires_grad_(False).parameters():
        weight += 0.3 * torch.randn_like(weight)  # so that every input has a plain effect
    return built


def clips(frames=FRAMES, batch=2):
    torch.manual_seed(1)
    given = torch.ones(batch, frames, dtype=torch.bool)
    actions, text = torch.randn(batch, frames, 3), torch.randn(batch, frames, 2, 5)
    ids = torch.randint(11, (batch, frames, 8))
    return ids, Prompt(actions.double(), given, text.double(), given)


def first_frames(ids, count):
    return (torch.arange(ids.shape[1]) < count)[:, None].expand_as(ids)


def bumped(values, *place):
    values = values.clone()
    values[(slice(None), *place)] += 1
    return values


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gaia_sees_text_up_to_its_frame_and_only_earlier_tokens_and_actions(layout):
    gaia, (ids, prompt) = model("gaia-1", **layout), clips()

    def changed(*inputs):
        """The places, counted through the clip, whose logits differ."""
        differs = (gaia.logits(*inputs) - gaia.logits(ids, prompt)).abs().amax((0, 3)) > 1e-12
        return differs.flatten().nonzero().flatten().tolist()

    assert changed(bumped(ids, 1, 3) % 11, prompt) == list(range(8 + 4, 32))
    assert changed(ids, replace(prompt, actions=bumped(prompt.actions, 1))) == list(range(16, 32))
    worded = changed(ids, replace(prompt, text=bumped(prompt.text, 1)))
    assert worded == (list(range(8, 32)) if gaia.config.text_tokens else [])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gaias_cache_gives_the_uncached_logits(layout):
    gaia, (ids, prompt) = model("gaia-1", **layout), clips()
    inputs = gaia.slots(ids, prompt)
    cache, pieces = Cache(inputs.shape[1]), inputs.tensor_split([7, 8, 9, 20, 21], dim=1)
    outputs = torch.cat([gaia.attend(piece, cache) for piece in pieces], dim=1)
    cached = gaia.head(outputs.unflatten(1, (FRAMES, -1))[:, :, gaia.slots.image])
    torch.testing.assert_close(cached, gaia.logits(ids, prompt))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("context", [0, 2])
def test_gaia_samples_as_a_plain_loop_would_with_guidance_and_a_sliding_window(layout, context):
    gaia, (ids, prompt) = model("gaia-1", top_k=4, guidance=(2, 0.5), **layout), clips(7)
    expected, noise = ids.clone(), Noise(3)
    for frame in range(context, 7):
        window = slice(max(0, frame + 1 - FRAMES), frame + 1)
        for token in range(8):
            told, untold = (
                gaia.logits(expected[:, window], each.at(window))[:, -1, token]
                for each in (prompt, prompt.only(actions=True))
            )
            s = (2 - 1.5 * token / 7) * (1 + cos(pi * (frame - context) / (7 - context))) / 2
            expected[:, frame, token] = draw((1 + s) * told - s * untold, noise, 4)
    assert torch.equal(gaia.generate(ids, first_frames(ids, context), prompt, Noise(3)), expected)


def test_guidance_holds_for_its_plateau_then_falls_by_a_cosine():
    config = registry.configure("sequence_model", "gaia-1", guidance=(4, 2), guidance_plateau=2)
    assert [config.scale(0, frame, 6) for frame in (0, 2, 4)] == pytest.approx([4, 4, 2])
    assert config.scale(0.5, 0, 6) == 3


@pytest.mark.parametrize("name", ["gaia-1", "worlddreamer"])
@pytest.mark.parametrize("task", ["text", "image", "inpainting", "scattered"])
def test_known_tokens_are_untouched_and_the_others_play_no_part(name, task):
    video, (ids, prompt) = model(name, shortcuts=True), clips(9)
    known = {
        "text": first_frames(ids, 0),
        "image": first_frames(ids, 1),
        "inpainting": (torch.arange(8) % 4 < 2).expand_as(ids),
        "scattered": torch.rand(ids.shape) < 0.5,
    }[task]
    before = ids.clone(), known.clone()
    made = video.generate(ids, known, prompt, Noise(0))
    assert torch.equal(made[known], ids[known]) and made.max() < 11
    assert (made != ids)[~known].float().mean() > 0.5
    assert torch.equal(video.generate(ids.where(known, 0), known, prompt, Noise(0)), made)
    assert torch.equal(ids, before[0]) and torch.equal(known, before[1])


@pytest.mark.parametrize("name", ["gaia-1", "worlddreamer"])
def test_what_a_prompt_leaves_out_plays_no_part(name):
    video, (ids, prompt) = model(name, shortcuts=True), clips()
    for field, kept in (("actions", {"text": True}), ("text", {"actions": True})):
        other = replace(prompt, **{field: -getattr(prompt, field)})
        losses = [video.losses(ids, p, Noise(0)).total for p in (prompt, other)]
        without = [video.losses(ids, p.only(**kept), Noise(0)).total for p in (prompt, other)]
        assert losses[0] != losses[1] and without[0] == without[1]


def test_conditioning_is_dropped_in_its_shares():
    _, prompt = clips(batch=20_000)
    kept = prompt.dropped(Conditioning(none=0.1, actions=0.2, text=0.3, both=0.4), Noise(0))
    kinds = kept.has_action[:, 0].long() + 2 * kept.has_text[:, 0]
    assert (kinds.bincount() / 20_000).tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.01)


def test_worlddreamer_masks_one_pattern_in_all_frames_at_a_cosine_rate():
    masks = model("worlddreamer").masks((4000, FRAMES, 200), Noise(0))
    assert torch.equal(masks, masks[:, :1].expand_as(masks))
    rates = masks.float().mean((1, 2))
    assert (rates.mean(), rates.median()) == pytest.approx((2 / pi, cos(pi / 4)), abs=0.02)
    prefixed = model("worlddreamer", prefix_share=1).masks((4000, FRAMES, 200), Noise(0))
    assert not prefixed[:, 0].any() and prefixed[:, -1].any(-1).all()


def test_worlddreamer_attends_inside_a_quadrant_and_over_all_frames():
    layer, x = model("worlddreamer").stpt.layers[0], torch.randn(1, 3, 4, 6, 16).double()
    moved = x.clone()
    moved[0, 1, 0, 4, 0] += 1
    reached = (layer.attend_in_patches(moved) - layer.attend_in_patches(x)).abs().amax(-1)[0] > 0
    assert reached[:, :2, 3:].all() and reached.sum() == 3 * 2 * 3


def test_worlddreamer_keeps_its_most_confident_tokens_on_a_cosine_schedule():
    dreamer = model("worlddreamer", passes=4, guidance=0, temperature=0, top_k=1)
    (ids, prompt), passes = clips(batch=1), []
    dreamer.stpt.register_forward_hook(lambda _, given, logits: passes.append((given[1], logits)))
    dreamer.generate(ids, first_frames(ids, 1), prompt, Noise(0))
    assert [masked.sum() for masked, _ in passes] == [24, 22, 16, 9]  # 24 cos(pi n / 8)
    (before, logits), (after, _) = passes[1:3]
    confidence = logits.softmax(-1).amax(-1)
    assert confidence[before & ~after].min() > confidence[after].max()


def test_top_k_draws_keep_their_odds_and_guidance_extrapolates():
    logits = torch.tensor([0.1, 0.2, 0.3, 0.4]).log().expand(20_000, -1)
    for k, expected in ((0, [0.1, 0.2, 0.3, 0.4]), (2, [0, 0, 3 / 7, 4 / 7])):
        shares = draw(logits, Noise(0), k).bincount() / 20_000
        assert shares.tolist() == pytest.approx(expected, abs=0.01)
    assert guide(torch.tensor([[3.0], [1.0]]), 0.5).item() == 4


@pytest.mark.parametrize("causal", [False, True])
def test_attention_written_out_is_the_fused_one_in_value_and_gradient(causal):
    qkv = torch.randn(3, 2, 2, 5, 4, requires_grad=True)
    ours, fused = attention(*qkv, causal), scaled_dot_product_attention(*qkv, is_causal=causal)
    gradients = [torch.autograd.grad(each.square().sum(), qkv) for each in (ours, fused)]
    torch.testing.assert_close((ours, gradients[0]), (fused, gradients[1]))


@pytest.mark.parametrize("top_k", [0, 3])
def test_min_p_drops_unlikely_tokens_and_keeps_the_odds_of_the_rest(top_k):
    logits = torch.tensor([0.15, 0.5, 0.05, 0.3]).log().expand(20_000, -1)
    shares = draw(logits, Noise(0), top_k, min_p=0.5).bincount(minlength=4) / 20_000
    assert shares[0] == shares[2] == 0 and float(shares[1]) == pytest.approx(5 / 8, abs=0.01)


@pytest.mark.parametrize("name", ["gaia-1", "worlddreamer"])
def test_at_a_min_p_of_one_a_model_takes_its_likeliest_tokens(name):
    ids, prompt = clips()
    made = [
        model(name, **settings).generate(ids, first_frames(ids, 1), prompt, Noise(0))
        for settings in ({"min_p": 1}, {"top_k": 1}, {})
    ]
    assert made[0].equal(made[1]) and not made[0].equal(made[2])


@pytest.mark.parametrize("name", ["gaia-1", "worlddreamer"])
def test_only_tokens_that_change_weigh_more(name):
    assert change_weights(torch.tensor([[[1, 2], [1, 3], [0, 3]]]), 4).tolist() == [
        [[1, 1], [1, 5], [5, 1]]
    ]
    ids, prompt = clips()

    def totals(ids):
        return [model(name, change_weight=w).losses(ids, prompt, Noise(0)).total for w in (0, 4)]

    (plain, weighed), (still, weighed_still) = totals(ids), totals(ids[:, :1].expand_as(ids))
    assert weighed > 2 * plain and weighed_still == still
