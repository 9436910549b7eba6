"""The Spatial Temporal Patchwise Transformer. Its stream is (B, T, h, w, width)."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize, pad

from dreamformer.interfaces.video_model import Prompt
from dreamformer.nn.mlp import relu_mlp
from dreamformer.nn.tokens import learned
from dreamformer.nn.transformer import Block, attention
from dreamformer_plugins.worlddreamer.config import WorldDreamerConfig
from dreamformer_schemas.parts import LatentSpec

PICTURE, PATCHES = "b t (i h) (j w) c", "(b i j) (t h w) c"


class Layer(nn.Module):
    def __init__(self, config: WorldDreamerConfig) -> None:
        super().__init__()
        width, self.heads, self.patches = config.width, config.heads, config.patches
        self.norm = nn.LayerNorm(width)
        self.convolution = nn.Conv3d(width, width, 3, padding=1, groups=config.groups)
        self.block = Block(width, config.heads, config.expansion, config.dropout)
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.key_value, self.out = nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, prompt: Tensor) -> Tensor:
        x = x + self.convolution(self.norm(x).movedim(-1, 1)).movedim(1, -1)
        x = self.attend_in_patches(x)
        query = rearrange(self.query(x), "b t h w (n d) -> (b t) n (h w) d", n=self.heads)
        key, value = rearrange(
            self.key_value(prompt), "b t k (p n d) -> p (b t) n k d", p=2, n=self.heads
        )
        attended = attention(query, key, value)
        return torch.add(x, self.out(attended.transpose(1, 2).reshape(x.shape)))

    def attend_in_patches(self, x: Tensor) -> Tensor:
        """Each patch spans all the frames."""
        sizes = {"i": self.patches, "j": self.patches, "t": x.shape[1]}
        tokens = rearrange(x, f"{PICTURE} -> {PATCHES}", **sizes)
        query, key, value = self.block.before_attention(tokens)
        tokens = self.block.after_attention(tokens, attention(query, key, value))
        return rearrange(tokens, f"{PATCHES} -> {PICTURE}", h=x.shape[2] // self.patches, **sizes)


class Shortcuts(nn.Module):
    """For each place: its latest known token, and the sum of the actions since."""

    def __init__(self, width: int, vocabulary: int, actions: int) -> None:
        super().__init__()
        self.none, self.tokens = vocabulary, learned(vocabulary + 1, width)
        self.actions = nn.Linear(actions, width, bias=False)

    def forward(self, ids: Tensor, masked: Tensor, prompt: Prompt) -> Tensor:
        times = torch.arange(ids.shape[1], device=ids.device)[:, None]
        latest = torch.where(masked, -1, times).cummax(1).values
        tokens = ids.gather(1, latest.clamp(min=0)).masked_fill(latest < 0, self.none)
        actions = prompt.actions * prompt.has_action.unsqueeze(-1)
        before = actions.cumsum(1) - actions
        rows = torch.arange(len(ids), device=ids.device)[:, None, None]
        since = before.unsqueeze(2) - before[rows, latest.clamp(min=0)]
        return torch.add(embedding(tokens, self.tokens), self.actions(since))


class STPT(nn.Module):
    """As in U-ViT, each layer of the second half also reads its mirror in the first."""

    def __init__(
        self, config: WorldDreamerConfig, latent: LatentSpec, actions: int, frames: int, text: int
    ) -> None:
        super().__init__()
        assert latent.vocabulary and latent.grid
        width, self.grid, self.mask = config.width, latent.grid, latent.vocabulary
        self.tokens = learned(latent.vocabulary + 1, width)
        self.times, self.places = learned(frames, 1, width), learned(latent.tokens, width)
        self.text = nn.Linear(text, width) if config.text_tokens else None
        self.action = relu_mlp(actions, width, width)
        self.no_text, self.no_action = learned(width), learned(width)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.blocks))
        self.skips = nn.ModuleList(nn.Linear(width, width) for _ in range((config.blocks - 1) // 2))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, latent.vocabulary))
        self.shortcuts = Shortcuts(width, latent.vocabulary, actions) if config.shortcuts else None

    def forward(self, ids: Tensor, masked: Tensor, prompt: Prompt) -> Tensor:
        """(B, T, N) -> logits (B, T, N, K)"""
        x = embedding(ids.masked_fill(masked, self.mask), self.tokens)
        x = x + self.times[: ids.shape[1]] + self.places
        context = self._embed(prompt)
        if self.shortcuts:
            x = x + self.shortcuts(ids, masked, prompt) + context.sum(2, keepdim=True)
        x = x.unflatten(2, self.grid)
        earlier: list[Tensor] = []
        for number, layer in enumerate(self.layers):
            if (mirror := len(self.layers) - 1 - number) < len(self.skips):
                x = x + self.skips[mirror](earlier[mirror])
            x = layer(x, context)
            earlier.append(x)
        logits: Tensor = self.head(x.flatten(2, 3))
        return logits

    def _embed(self, prompt: Prompt) -> Tensor:
        """(B, T, m + 1, width): each frame's sentence, and the action that leads to it."""
        actions = self.action(prompt.actions).where(prompt.has_action[..., None], self.no_action)
        parts = [pad(actions[:, :-1], (0, 0, 1, 0)).unsqueeze(2)]
        if self.text:
            text = self.text(normalize(prompt.text, dim=-1))
            parts.append(text.where(prompt.has_text[..., None, None], self.no_text))
        return torch.cat(parts, dim=2)
