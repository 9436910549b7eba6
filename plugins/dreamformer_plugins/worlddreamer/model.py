"""Masked-token training, and parallel decoding by confidence."""

from math import cos, pi

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.video_model import Prompt, VideoModel
from dreamformer.nn.noise import Noise
from dreamformer.nn.tokens import change_weights, draw, guide
from dreamformer_plugins.worlddreamer.config import WorldDreamerConfig
from dreamformer_plugins.worlddreamer.stpt import STPT
from dreamformer_schemas.parts import LatentSpec


class WorldDreamer(VideoModel):
    def __init__(
        self, config: WorldDreamerConfig, latent: LatentSpec, actions: int, frames: int, text: int
    ) -> None:
        super().__init__()
        self.config, self.frames, self.text_shape = config, frames, (config.text_tokens, text)
        self.stpt = STPT(config, latent, actions, frames, text)

    def masks(self, shape: torch.Size, noise: Noise) -> Tensor:
        """(B, T, N): true for a share cos(pi u / 2) of the places, the same in every frame."""
        batch, frames, _ = shape
        u, kind, length = noise.uniform((batch, 3, 1, 1)).unbind(1)
        own = _scattered(shape, u, noise)
        later = torch.arange(frames, device=own.device)[:, None] > (length * (frames // 2)).floor()
        return torch.where(kind < self.config.prefix_share, own & later, own[:, :1])

    def losses(self, ids: Tensor, prompt: Prompt, noise: Noise) -> Losses:
        masked = scored = self.masks(ids.shape, noise)
        if prompt.real is not None:  # padding is hidden, as are the frames past a dream's end
            masked, scored = masked | ~prompt.real[..., None], masked & prompt.real[..., None]
        if self.training:
            prompt = prompt.dropped(self.config.conditioning, noise)
        error = self._error(ids, masked, scored, prompt)
        if not self.config.still_weight:
            return Losses(error, {"dynamics": error})
        hidden = _scattered(ids[:, :1].shape, noise.uniform((len(ids), 1, 1)), noise)
        still = self._error(ids[:, :1], hidden, hidden, prompt.at(slice(1)))
        return Losses(error + self.config.still_weight * still, {"dynamics": error, "still": still})

    def _error(self, ids: Tensor, masked: Tensor, scored: Tensor, prompt: Prompt) -> Tensor:
        logits = self.stpt(ids, masked, prompt).flatten(0, 2)
        errors = cross_entropy(logits, ids.flatten(), reduction="none").view_as(ids)
        errors = errors * change_weights(ids, self.config.change_weight)
        return ((errors * scored).sum((1, 2)) / scored.sum((1, 2)).clamp(min=1)).mean()

    @torch.no_grad()
    def generate(self, ids: Tensor, known: Tensor, prompt: Prompt, noise: Noise) -> Tensor:
        """One clip after another. The last is filled out with masked frames."""
        ids, known, frames = ids.clone(), known.clone(), ids.shape[1]
        while (first := int(known.all(2).all(0).cumprod(0).sum())) < frames:
            start = max(0, first - self.config.overlap)
            times = torch.arange(start, start + self.frames, device=ids.device)
            inside = times.clamp(max=frames - 1)
            masked = ~known[:, inside] | (times >= frames)[:, None]
            clip = self.decode(ids[:, inside], masked, prompt.at(inside), noise)
            ids[:, start : start + self.frames] = clip[:, : frames - start]
            known[:, start : start + self.frames] = True
        return ids

    def decode(self, ids: Tensor, masked: Tensor, prompt: Prompt, noise: Noise) -> Tensor:
        """Each pass keeps its most confident tokens, and leaves a cosine's share masked."""
        config, total = self.config, masked.sum((1, 2))[:, None]
        guided = config.guidance > 0 and bool(prompt.has_action.any() | prompt.has_text.any())
        both = prompt.for_guidance(guided, actions=False)
        for number in range(1, config.passes + 1):
            if guided:
                logits = self.stpt(ids.repeat(2, 1, 1), masked.repeat(2, 1, 1), both)
                logits = guide(logits, config.guidance)
            else:
                logits = self.stpt(ids, masked, prompt).float()
            ids = torch.where(masked, draw(logits, noise, config.top_k, config.min_p), ids)
            done = number / config.passes
            gumbel = -(-noise.uniform(ids.shape).clamp(min=1e-9).log()).log()
            confidence = logits.log_softmax(-1).gather(-1, ids.unsqueeze(-1)).squeeze(-1)
            confidence += config.temperature * (1 - done) * gumbel
            ranks = confidence.masked_fill(~masked, torch.inf).flatten(1).argsort().argsort()
            masked = (ranks < (total * cos(pi / 2 * done)).floor()).view_as(masked)
        return ids


def _scattered(shape: torch.Size, u: Tensor, noise: Noise) -> Tensor:
    """(B, T, N): true for a share cos(pi u / 2) of each frame's places, and for at least one."""
    count = (torch.cos(pi / 2 * u) * shape[-1]).ceil().clamp(min=1)
    return noise.uniform(shape).argsort(-1) < count
