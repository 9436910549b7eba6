"""p(z_ti | c_<=t, z_<t, z_t<i, a_<t), and sampling from it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.video_model import Prompt, VideoModel
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise
from dreamformer.nn.tokens import change_weights, draw, guide
from dreamformer.nn.transformer import Block, attention
from dreamformer_plugins.gaia.config import GAIAConfig
from dreamformer_plugins.gaia.slots import Slots
from dreamformer_schemas.parts import LatentSpec


class Cache:
    """Every layer's keys and values so far. It is written in place, so it carries no gradient."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.length = capacity, 0
        self.layers: dict[int, Tensor] = {}

    def attend(self, layer: int, qkv: Tensor) -> Tensor:
        _, batch, heads, new, width = qkv.shape
        if layer not in self.layers:
            self.layers[layer] = qkv.new_empty(2, batch, heads, self.capacity, width)
        stored = self.layers[layer][:, :, :, : self.length + new]
        stored[:, :, :, self.length :] = qkv[1:]
        if not self.length or new == 1:
            return scaled_dot_product_attention(qkv[0], stored[0], stored[1], is_causal=new > 1)
        visible = qkv.new_ones(new, self.length + new, dtype=torch.bool).tril(self.length)
        return scaled_dot_product_attention(qkv[0], stored[0], stored[1], visible)


class GAIA(VideoModel):
    def __init__(
        self, config: GAIAConfig, latent: LatentSpec, action_size: int, frames: int, text: int
    ) -> None:
        super().__init__()
        assert latent.vocabulary
        self.config, self.frames, self.text_shape = config, frames, (config.text_tokens, text)
        self.slots = Slots(config, latent, action_size, frames, text)
        shape = config.width, config.heads, config.expansion, config.dropout
        self.blocks = [Block(*shape) for _ in range(config.blocks)]
        self.layers = nn.ModuleList(self.blocks)
        self.head = nn.Sequential(
            nn.LayerNorm(config.width), nn.Linear(config.width, latent.vocabulary)
        )

    def attend(self, x: Tensor, cache: Cache | None = None) -> Tensor:
        """(B, positions, width), which follow those in the cache."""
        for layer, block in enumerate(self.blocks):
            qkv = block.before_attention(x)
            query, key, value = qkv
            attended = cache.attend(layer, qkv) if cache else attention(query, key, value, True)
            x = block.after_attention(x, attended)
        if cache:
            cache.length += x.shape[1]
        return x

    def logits(self, ids: Tensor, prompt: Prompt) -> Tensor:
        """(B, T, n) -> (B, T, n, K)"""
        outputs = self.attend(self.slots(ids, prompt)).unflatten(1, (-1, self.slots.count))
        logits: Tensor = self.head(outputs[:, :, self.slots.image])
        return logits

    def losses(self, ids: Tensor, prompt: Prompt, noise: Noise) -> Losses:
        if self.training:
            prompt = prompt.dropped(self.config.conditioning, noise)
        logits = self.logits(ids, prompt).flatten(0, 2)
        errors = cross_entropy(logits, ids.flatten(), reduction="none").view_as(ids)
        total = masked_mean(errors * change_weights(ids, self.config.change_weight), prompt.real)
        return Losses(total, {"dynamics": masked_mean(errors[:, 1:], prompt.real)})

    @torch.no_grad()
    def generate(self, ids: Tensor, known: Tensor, prompt: Prompt, noise: Noise) -> Tensor:
        config, slots, (_, frames, n) = self.config, self.slots, ids.shape
        guided = any(config.guidance) and bool(prompt.has_text.any())
        prompt = prompt.for_guidance(guided, actions=True)
        ids, copies = ids.where(known, 0), 1 + guided
        first = int(known.all(2).all(0).cumprod(0).sum())
        cache = Cache(min(frames, self.frames) * slots.count)
        for frame in range(first, frames):
            window = slice(max(0, frame + 1 - self.frames), frame + 1)
            if window.start:  # it has slid, and every token in it has another time embedding
                cache.length = 0
            inputs = slots(ids[:, window].repeat(copies, 1, 1), prompt.at(window))
            begins = (frame - window.start) * slots.count + slots.image.start
            for token in range(n):
                position = begins + token
                logits = self.head(
                    self.attend(inputs[:, cache.length : position + 1], cache)[:, -1]
                )
                if guided:
                    scale = config.scale(token / max(1, n - 1), frame - first, frames - first)
                    logits = guide(logits, scale)
                old = ids[:, frame, token]
                drawn = draw(logits, noise, config.top_k, config.min_p)
                new = old.where(known[:, frame, token], drawn)
                inputs[:, position + 1] += (slots.tokens[new] - slots.tokens[old]).repeat(copies, 1)
                ids[:, frame, token] = new
        return ids
