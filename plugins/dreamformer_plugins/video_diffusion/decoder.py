"""The four training tasks, and sampling in overlapping clips."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Views
from dreamformer.interfaces.video_decoder import VideoDecoder
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import resized, to_signed
from dreamformer_plugins.video_diffusion.config import VideoDiffusionConfig
from dreamformer_plugins.video_diffusion.schedule import alpha_sigma, ddim_step, diffuse
from dreamformer_plugins.video_diffusion.unet import Task, UNet
from dreamformer_schemas.data import Size
from dreamformer_schemas.parts import LatentSpec

IMAGE, VIDEO, AUTOREGRESSIVE, INTERPOLATION = range(4)


class VideoDiffusion(VideoDecoder):
    updates: Tensor

    def __init__(
        self, config: VideoDiffusionConfig, latent: LatentSpec, cameras: dict[str, Size]
    ) -> None:
        super().__init__()
        self.config, self.latent = config, latent
        ((self.camera, self.size),) = cameras.items()
        self.unet = UNet(config, latent)
        self.unet.to(memory_format=torch.channels_last)
        self.average = deepcopy(self.unet).requires_grad_(False)
        self.register_buffer("updates", torch.zeros(()))

    def follow(self, decode: Callable[[Tensor], Views]) -> None:
        self.tokenizer_decode = decode

    @torch.no_grad()
    def painted(self, z: Tensor) -> Tensor | None:
        if not self.config.refines:
            return None
        return _at(self.tokenizer_decode(z)[self.camera].float().clamp(-1, 1), self.config.size)

    def draw_tasks(self, z: Tensor, noise: Noise) -> Task:
        """One of the four for each clip, with equal chances."""
        config, times = self.config, torch.arange(z.shape[1], device=z.device)
        kind, direction = noise.uniform((len(z), 2, 1)).unbind(1)
        kind = (4 * kind).long()
        ends = torch.where(direction < 0.5, times, times.flip(0)) < config.context
        given = (kind == AUTOREGRESSIVE) & ends | (kind == INTERPOLATION) & (times % 2 == 0)
        kept = noise.uniform(z.shape[:3]) >= config.token_dropout
        shown = kept & (kind != INTERPOLATION)[..., None]
        return Task(z, shown, given, kind[:, 0] != IMAGE, self.painted(z))

    def losses(self, views: Views, z: Tensor, noise: Noise) -> Losses:
        x, task = _at(to_signed(views[self.camera]), self.config.size), self.draw_tasks(z, noise)
        t = noise.uniform((len(x),))
        x_t, v = diffuse(x, noise.normal(x.shape), t.view(-1, 1, 1, 1, 1))
        error = self.unet(x.where(task.given[..., None, None, None], x_t), t, task) - v
        if self.config.refines:  # the picture's error, since v's is mostly of the faintest noise
            error = error * alpha_sigma(t)[1].view(-1, 1, 1, 1, 1)
        shares = ~task.given / (~task.given).sum(1, keepdim=True) / len(x)
        l1, l2 = ((each.mean((2, 3, 4)) * shares).sum() for each in (error.abs(), error.square()))
        total = self.config.l1_weight * l1 + self.config.l2_weight * l2
        return Losses(total, {"denoising": l2})

    @torch.no_grad()
    def after_update(self) -> None:
        self.updates += 1
        # A short run would otherwise be left with much of its random first weights.
        rate = (9 / (8 + self.updates)).clamp(min=1 - self.config.average_decay)
        for mean, weight in zip(self.average.parameters(), self.unet.parameters(), strict=True):
            mean.lerp_(weight, rate)

    def has_learnt(self) -> bool:
        return bool(self.updates)

    def decode(self, z: Tensor, noise: Noise) -> Views:
        """From the end backward, each clip given the first frames of the one after it."""
        config, (batch, frames) = self.config, z.shape[:2]
        x = z.new_zeros(batch, frames, *config.size, 3)
        done, shown = frames, z.new_ones(z.shape[:3], dtype=torch.bool)
        while done:
            start = max(0, min(done + config.context, frames) - config.frames)
            clip = slice(start, start + config.frames)
            given = (torch.arange(frames, device=z.device) >= done).expand(batch, -1)
            task = Task(
                z[:, clip], shown[:, clip], given[:, clip], shown[:, 0, 0], self.painted(z[:, clip])
            )
            x[:, clip], done = self.sample(x[:, clip], task, noise, done < frames), start
        return {self.camera: _at(x, self.size)}

    def interpolate(self, views: Views, noise: Noise) -> Views:
        x = _at(views[self.camera], self.config.size).repeat_interleave(2, dim=1)[:, :-1]
        z = x.new_zeros(*x.shape[:2], self.latent.tokens, self.latent.width)
        hidden = torch.zeros_like(z[..., 0], dtype=torch.bool)
        given = (torch.arange(x.shape[1], device=x.device) % 2 == 0).expand(len(x), -1)
        for start in range(0, x.shape[1] - 1, self.config.frames - 1):
            clip = slice(start, start + self.config.frames)
            task = Task(z[:, clip], hidden[:, clip], given[:, clip], given[:, 0], x[:, clip])
            x[:, clip] = self.sample(x[:, clip], task, noise)
        doubled = _at(x, self.size)
        doubled[:, ::2] = views[self.camera]  # resizing there and back would blur them
        return {self.camera: doubled}

    @torch.no_grad()
    def sample(self, x: Tensor, task: Task, noise: Noise, mixes: bool = False) -> Tensor:
        """DDIM, for the frames of x (B, T, height, width, 3) that are not given."""
        given, x_t = task.given[..., None, None, None], noise.normal(x.shape)
        for t, s in pairwise(torch.linspace(1, 0, self.config.sampling_steps + 1, device=x.device)):
            inputs = x.where(given, x_t), t.expand(len(x))
            v = self.average(*inputs, task)
            if mixes and noise.uniform((1,)) < self.config.mixing:
                v = (v + self.average(*inputs, replace(task, temporal=~task.temporal))) / 2
            x_t = ddim_step(x_t, v, t, s)
        return x.where(given, x_t)


def _at(clips: Tensor, size: Size) -> Tensor:
    return resized(clips.flatten(0, 1), size).reshape(*clips.shape[:2], *size, 3)
