"""DINO-WM's predictor. Attention is full within a frame, and causal between frames."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.sequence_model import States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise
from dreamformer.nn.transformer import Block, attention
from dreamformer_plugins.dino.config import DINOWMConfig
from dreamformer_plugins.dino.window import Window, WindowModel
from dreamformer_schemas.parts import LatentSpec


class DINOWM(WindowModel):
    def __init__(
        self, config: DINOWMConfig, latent: LatentSpec, action_size: int, frames: int
    ) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.token = nn.Linear(latent.width, width)
        self.action = nn.Linear(self.skip * action_size, width)
        self.places = nn.Parameter(torch.randn(latent.tokens, width) / 2)
        self.times = nn.Parameter(torch.randn(config.history, 1, width) / 2)
        shape = width, config.heads, config.expansion, config.dropout
        self.blocks = [Block(*shape) for _ in range(config.blocks)]
        self.layers, self.norm = nn.ModuleList(self.blocks), nn.LayerNorm(width)
        self.change = nn.Linear(width, latent.width, bias=False)
        nn.init.normal_(self.change.weight, std=0.1 / width**0.5)  # so that it begins by copying

    def attend(self, z: Tensor, actions: Tensor) -> Tensor:
        """Up to `history` frames -> the outputs for the frame after each, (B, T, N, width)"""
        _, frames, tokens, _ = z.shape
        x = self.token(z) + self.action(actions).unsqueeze(2) + self.places + self.times[:frames]
        x, ends = x.flatten(1, 2), range(tokens, (frames + 1) * tokens, tokens)
        for block in self.blocks:
            q, k, v = block.before_attention(x)
            each = [attention(q[:, :, n - tokens : n], k[:, :, :n], v[:, :, :n]) for n in ends]
            x = block.after_attention(x, torch.cat(each, dim=2))
        return torch.unflatten(self.norm(x), 1, (frames, tokens))

    def predict(self, z: Tensor, actions: Tensor) -> Tensor:
        """Up to `history` frames -> the frame after each"""
        return torch.add(z, self.change(self.attend(z, actions)))

    def outputs(self, z: Tensor, actions: Tensor) -> Tensor:
        return self.attend(z, actions)[:, -1:]

    def draw(self, outputs: Tensor, window: Window, noise: Noise) -> Tensor:
        return torch.add(window[0][:, -1:], self.change(outputs))

    def losses(self, latent: Latent, actions: Tensor, step: int) -> Losses:
        (z, actions, real), size = self._skipping(latent, actions), self.config.history
        windows = zip(z[:, :-1].split(size, dim=1), actions.split(size, dim=1), strict=True)
        guess = torch.cat([self.predict(*window) for window in windows], dim=1)
        error = masked_mean(mse_loss(guess, z[:, 1:], reduction="none"), real)
        return Losses(error, {"dynamics": error})

    def rollout_loss(self, imagined: States, truth: Latent) -> Tensor:
        errors = mse_loss(imagined.z[:, 1:], truth.code[:, 1:], reduction="none")
        return masked_mean(errors, truth.real)
