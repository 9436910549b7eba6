"""The video decoder's identities, tasks and clips."""

import pytest
import torch

from dreamformer import registry
from dreamformer.nn.noise import Noise
from dreamformer_plugins.video_diffusion.schedule import (
    alpha_sigma,
    ddim_step,
    diffuse,
    evidence,
    velocity,
)
from dreamformer_plugins.video_diffusion.unet import LEAN, Task, sketches
from dreamformer_schemas.parts import LatentSpec

LATENT = LatentSpec(tokens=4, width=3, vocabulary=5, grid=(2, 2))


def decoder(**settings):
    sizes = {"size": (8, 8), "patch": 2, "channels": (8, 32), "attention_levels": 1}
    config = registry.configure("decoder", "video-diffusion", **sizes | settings)
    torch.manual_seed(0)
    return registry.build(config, LATENT, {"eye": (8, 8)})


class Oracle(torch.nn.Module):
    """Knows that a frame is the grey of its first token, or else between its neighbours."""

    def __init__(self):
        super().__init__()
        self.tasks = []

    def forward(self, x_t, t, task):
        if t[0] == 1:
            self.tasks.append(task)
        x = task.z[:, :, 0, 0, None, None, None]
        x = x if task.shown.all() else (x_t.roll(1, 1) + x_t.roll(-1, 1)) / 2
        alpha, sigma = alpha_sigma(t[0])
        return (alpha * x_t - x) / sigma


def test_v_by_hand_and_its_identities():
    x_t, v = diffuse(torch.tensor(0.5), torch.tensor(2.0), torch.tensor(2 / 3))  # 60 degrees
    assert (x_t, v) == pytest.approx((0.25 + 3**0.5, 1 - 3**0.5 / 4))
    x, noise, t = torch.rand(50) * 2 - 1, torch.randn(50), torch.linspace(0, 1, 50)
    (x_t, v), (alpha, sigma) = diffuse(x, noise, t), alpha_sigma(t)
    torch.testing.assert_close(alpha**2 + sigma**2, torch.ones(50))
    torch.testing.assert_close((alpha * x_t - sigma * v, sigma * x_t + alpha * v), (x, noise))
    torch.testing.assert_close((x_t[0], x_t[-1]), (x[0], noise[-1]))


@pytest.mark.parametrize(("t", "s"), [(1.0, 0.0), (1.0, 0.6), (0.7, 0.2), (0.1, 0.0)])
def test_a_ddim_step_with_the_true_v_stays_on_the_path_of_its_noise(t, s):
    x, noise, t, s = torch.rand(50) * 2 - 1, torch.randn(50), torch.tensor(t), torch.tensor(s)
    torch.testing.assert_close(ddim_step(*diffuse(x, noise, t), t, s), diffuse(x, noise, s)[0])


@pytest.mark.parametrize("t", [0.05, 0.5, 1.0])
def test_the_worked_out_v_is_the_least_squares_one(t):
    torch.manual_seed(0)
    t, mean = torch.tensor(t), torch.tensor(0.4)
    x_t, v = diffuse(mean + 0.2 * torch.randn(400_000), torch.randn(400_000), t)
    left = v - velocity(x_t, mean, 0.2, t)
    assert (left.mean(), (left * x_t).mean()) == pytest.approx((0, 0), abs=0.005)


def test_the_four_tasks_are_equally_likely_and_give_what_they_should():
    task = decoder().draw_tasks(torch.zeros(8000, 7, 4, 3), Noise(0))
    rows = torch.cat([task.temporal[:, None], task.given], dim=1).int().tolist()
    kinds = ["".join(map(str, row)) for row in rows]
    shares = {kind: kinds.count(kind) / 8000 for kind in set(kinds)}
    expected = {"00000000": 2, "10000000": 2, "11100000": 1, "10000011": 1, "11010101": 2}
    assert shares == pytest.approx({kind: n / 8 for kind, n in expected.items()}, abs=0.02)
    interpolating = task.given[:, 2]
    assert not task.shown[interpolating].any()
    assert task.shown[~interpolating].float().mean() == pytest.approx(0.85, abs=0.01)


@pytest.mark.parametrize("temporal", [False, True])
def test_frames_meet_only_in_the_temporal_layers(temporal):
    unet, clips = decoder().unet.requires_grad_(False), torch.randn(1, 3, 8, 8, 3)
    for weight in unet.parameters():
        weight += 0.1 * torch.randn_like(weight)
    shown = torch.ones(1, 3, 4, dtype=torch.bool)
    task = Task(torch.randn(1, 3, 4, 3), shown, ~shown[..., 0], torch.tensor([temporal]))
    other = torch.cat([-clips[:, :1], clips[:, 1:]], dim=1)
    first, second = (unet(each, torch.tensor([0.5]), task)[:, 1:] for each in (clips, other))
    assert torch.equal(first, second) != temporal


@pytest.mark.parametrize(("frames", "given"), [(1, [0]), (7, [0]), (17, [0, 2, 2]), (9, [0, 5])])
def test_a_video_is_decoded_from_its_end_in_overlapping_clips(frames, given):
    painter, greys = decoder(sampling_steps=3, mixing=0), torch.linspace(-1, 1, frames)
    painter.average = oracle = Oracle()
    video = painter.decode(greys.view(1, -1, 1, 1).expand(2, -1, 4, 3), Noise(0))["eye"]
    torch.testing.assert_close(video, greys.view(1, -1, 1, 1, 1).expand_as(video))
    assert [task.given[0].sum() for task in oracle.tasks] == given
    assert oracle.tasks[0].z[0, -1, 0, 0] == greys[-1]


def test_interpolation_keeps_the_given_frames_and_fills_each_gap():
    painter, video = decoder(sampling_steps=2), torch.rand(1, 6, 8, 8, 3)
    painter.average = Oracle()
    doubled = painter.interpolate({"eye": video}, Noise(0))["eye"]
    assert torch.equal(doubled[:, ::2], video)
    torch.testing.assert_close(doubled[:, 1::2], (video[:, 1:] + video[:, :-1]) / 2)


def test_the_average_forgets_the_first_weights_and_settles_at_its_decay():
    painter = decoder(average_decay=0.9)
    weight, mean = painter.unet.head.bias.data, painter.average.head.bias
    weight.fill_(1)
    painter.after_update()
    assert mean.eq(1).all()
    painter.updates += 1000
    weight.fill_(11)
    painter.after_update()
    torch.testing.assert_close(mean, torch.full_like(mean, 2))


def refiner():
    """Its tokenizer paints a frame in the grey of the first token."""
    painter = decoder(refines=True, spread=1e-4, sampling_steps=2, frames=5)
    painter.follow(lambda z: {"eye": z[:, :, 0, 0, None, None, None].expand(-1, -1, 8, 8, 3)})
    return painter


def test_an_untrained_refiner_gives_the_tokenizers_pictures_and_blends_neighbours():
    greys, video = torch.linspace(-1, 1, 9), torch.rand(1, 6, 8, 8, 3)
    decoded = refiner().decode(greys.view(1, -1, 1, 1).expand(2, -1, 4, 3), Noise(0))["eye"]
    torch.testing.assert_close(decoded, greys.view(1, -1, 1, 1, 1).expand_as(decoded))
    doubled = refiner().interpolate({"eye": video}, Noise(0))["eye"]
    torch.testing.assert_close(doubled[:, 1::2], (video[:, 1:] + video[:, :-1]) / 2)


def test_the_sketch_of_a_frame_between_two_others_knows_nothing_of_it():
    z, clips = torch.rand(64, 5, 4, 3), torch.rand(64, 5, 8, 8, 3)
    first, second = (refiner().draw_tasks(each, Noise(0)) for each in (z, -z))
    between = first.given[:, 0] & first.given[:, 4]
    others = clips.where(first.given[..., None, None, None], -clips)
    for ours, theirs in zip(sketches(clips, first), sketches(others, second), strict=True):
        assert between.any() and torch.equal(ours[between], theirs[between])
        assert not torch.equal(ours[~between], theirs[~between])


def test_evidence_is_the_posterior_shift_in_deviations_and_pure_noise_gives_none():
    x_t, mean, half = torch.tensor(2**-0.5 * 3), torch.tensor(1.0), torch.tensor(0.5)
    # x + noise = 3, with x ~ N(1, 4) and noise ~ N(0, 1): x is expected at 1 + 2 * 4 / 5.
    assert float(evidence(x_t, mean, 2, half)) == pytest.approx(1.6 / 2)
    assert float(evidence(x_t, mean, 2, torch.tensor(1.0))) == pytest.approx(0, abs=1e-6)


def test_a_refiner_can_take_a_frame_wholly_from_one_neighbour():
    painter, video = refiner(), torch.rand(1, 3, 8, 8, 3)
    painter.average.head.bias.view(-1, 5)[:, 3] = 1 / LEAN
    doubled = painter.interpolate({"eye": video}, Noise(0))["eye"]
    torch.testing.assert_close(doubled[:, 1::2], video[:, :-1])
