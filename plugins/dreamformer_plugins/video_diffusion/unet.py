"""The denoising network. Inside it a clip is maps (B * T, channels, height, width)."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import interpolate, silu

from dreamformer.nn.tokens import learned
from dreamformer.nn.transformer import attention
from dreamformer_plugins.video_diffusion.config import HEAD_WIDTH, VideoDiffusionConfig
from dreamformer_plugins.video_diffusion.schedule import evidence, velocity
from dreamformer_schemas.parts import LatentSpec

FREQUENCIES = 8
LEAN = 4  # so that small weights can choose one neighbour outright
SKETCHES = 3  # of a frame and of its two neighbours


@dataclass(frozen=True)
class Task:
    """What the network is told of each clip."""

    z: Tensor  # (B, T, N, width)
    shown: Tensor  # (B, T, N): the tokens that it may see
    given: Tensor  # (B, T): the frames that are clean
    temporal: Tensor  # (B,): false where the frames are unrelated images
    painted: Tensor | None = None  # (B, T, height, width, 3): the tokenizer's pictures of z


def sketches(clips: Tensor, task: Task) -> list[Tensor]:
    """Of each frame; and how those before and after it differ, so that motion can be seen."""
    assert task.painted is not None
    times = torch.arange(clips.shape[1], device=clips.device)
    earlier, later = (times - 1).clamp(min=0), (times + 1).clamp(max=len(times) - 1)
    between = task.given[:, earlier] & task.given[:, later] & ~task.shown.any(-1)
    own = ((clips[:, earlier] + clips[:, later]) / 2).where(
        between[..., None, None, None], task.painted
    )
    own = clips.where(task.given[..., None, None, None], own)
    related = task.temporal.view(-1, 1, 1, 1, 1)
    return [own, related * (own[:, earlier] - own), related * (own[:, later] - own)]


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        nn.init.zeros_(self.out.weight)

    def forward(self, x: Tensor) -> Tensor:
        """(B, rows, tokens, width): each row attends within itself."""
        q, k, v = rearrange(self.qkv(x), "b r t (n h d) -> n (b r) h t d", n=3, d=HEAD_WIDTH)
        change: Tensor = self.out(attention(q, k, v).transpose(1, 2).reshape(x.shape))
        return change


class Level(nn.Module):
    """A residual block that the noise level shifts; then spatial and temporal attention."""

    def __init__(self, width: int, embedding: int, frames: int, attends: bool) -> None:
        super().__init__()
        self.first, self.last = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        nn.init.zeros_(self.last.weight)
        self.shift = nn.Linear(embedding, 2 * width)
        self.attends = attends
        if attends:
            self.spatial, self.temporal = Attention(width), Attention(width)
            self.times = learned(frames, width)

    def forward(self, maps: Tensor, level: Tensor, temporal: Tensor) -> Tensor:
        scale, shift = self.shift(level)[..., None, None].chunk(2, dim=1)
        hidden = torch.addcmul(shift, self.first(silu(maps)), 1 + scale)
        maps = torch.add(maps, self.last(silu(hidden)))
        if not self.attends:
            return maps
        x: Tensor = rearrange(maps, "(b t) c h w -> b t (h w) c", b=len(temporal))
        x = (x + self.spatial(x)).transpose(1, 2)
        x = x + temporal.view(-1, 1, 1, 1) * self.temporal(x + self.times[: x.shape[2]])
        x = x.transpose(1, 2).reshape(len(maps), *maps.shape[2:], -1)
        return torch.permute(x, (0, 3, 1, 2))


class UNet(nn.Module):
    def __init__(self, config: VideoDiffusionConfig, latent: LatentSpec) -> None:
        super().__init__()
        assert latent.grid
        self.patch, self.grid, channels = config.patch, latent.grid, config.channels
        self.spread, self.refines = config.spread, config.refines
        top, deepest, pixels = channels[0], channels[-1], 3 * config.patch**2
        self.level = nn.Sequential(nn.Linear(2 * FREQUENCIES, top), nn.SiLU())
        self.token = nn.Linear(latent.width, deepest)
        self.no_token, self.token_places = learned(deepest), learned(latent.tokens, deepest)
        self.context = nn.Sequential(nn.SiLU(), nn.Conv2d(deepest, deepest, 3, padding=1))
        self.stem = nn.Linear(pixels * (1 + SKETCHES * config.refines), top)
        self.places = learned(*(side // config.patch for side in config.size), top)
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(channels))
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(channels))
        plain = len(channels) - config.attention_levels
        self.falling, self.rising = (
            nn.ModuleList(Level(c, top, config.frames, i >= plain) for i, c in enumerate(channels))
            for _ in range(2)
        )
        self.head = nn.Linear(top, pixels + 2 * config.patch**2 * config.refines)
        if config.refines:
            nn.init.zeros_(self.head.weight)
            nn.init.zeros_(self.head.bias)

    def forward(self, clips: Tensor, t: Tensor, task: Task) -> Tensor:
        """Noisy clips (B, T, height, width, 3) at times t (B,) -> v, in fp32."""
        angles = (t[:, None] * ~task.given).flatten()[:, None]  # a given frame's time is 0
        angles = angles * torch.pi / 2 * torch.arange(1, FREQUENCIES + 1, device=t.device)
        level = self.level(torch.cat([angles.cos(), angles.sin()], dim=-1))
        t, seen, sketched = t.view(-1, 1, 1, 1, 1), clips, []
        if self.refines:  # the noise itself would drown the small faults of a sketch
            sketched = sketches(clips, task)
            seen = evidence(clips, sketched[0], self.spread, t) * ~task.given[..., None, None, None]
        patches = rearrange(
            torch.cat([seen, *sketched], dim=-1),
            "b t (h p) (w q) c -> (b t) h w (p q c)",
            p=self.patch,
            q=self.patch,
        )
        maps = self.stem(patches)
        maps, skips = (maps + self.places.to(maps.dtype)).permute(0, 3, 1, 2), []
        for block, down in zip(self.falling, self.down, strict=False):
            skips.append(block(maps, level, task.temporal))
            maps = down(skips[-1])
        maps = maps + interpolate(self._tokens(task), maps.shape[2:])
        maps = self.rising[-1](self.falling[-1](maps, level, task.temporal), level, task.temporal)
        for i in reversed(range(len(skips))):
            maps = self.rising[i](self.up[i](maps) + skips[i], level, task.temporal)
        patches = self.head(maps.permute(0, 2, 3, 1)).float()
        out = rearrange(
            patches,
            "(b t) h w (p q c) -> b t (h p) (w q) c",
            b=len(clips),
            p=self.patch,
            q=self.patch,
        )
        if sketched:  # each pixel may lean to either neighbour, which a narrow layer cannot carry
            (own, earlier, later), (change, back, forth) = sketched, out.split([3, 1, 1], dim=-1)
            out = own + change + LEAN * (back * earlier + forth * later)
        return velocity(clips, out, self.spread, t) if self.spread else out

    def _tokens(self, task: Task) -> Tensor:
        """The paper does not say how they enter. Here they are added at the deepest level."""
        tokens = self.token(task.z).where(task.shown.unsqueeze(-1), self.no_token)
        maps = (
            (tokens + self.token_places).flatten(0, 1).unflatten(1, self.grid).permute(0, 3, 1, 2)
        )
        return torch.add(maps, self.context(maps))
