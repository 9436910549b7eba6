"""Dynamics that predict a frame from the last few, and remember nothing else."""

from abc import abstractmethod

import torch
from torch import Tensor

from dreamformer.interfaces.sequence_model import SequenceModel, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise
from dreamformer_plugins.dino.config import WindowConfig

Window = tuple[Tensor, Tensor]  # frames (B, T, N, width), and the action after each (B, T, A)


class WindowModel(SequenceModel):
    """h is the mean of the outputs that predict its frame. With no history it is zero."""

    config: WindowConfig

    @abstractmethod
    def outputs(self, z: Tensor, actions: Tensor) -> Tensor:
        """Up to `history` frames -> the outputs for the next, (B, 1, N, width)"""

    @abstractmethod
    def draw(self, outputs: Tensor, window: Window, noise: Noise) -> Tensor:
        """That frame's latent (B, 1, N, latent width)."""

    def observe(self, latent: Latent, actions: Tensor) -> States:
        z = latent.z
        windows = (self._last(z[:, :t], actions[:, :t]) for t in range(1, z.shape[1]))
        h = [self.outputs(*window).mean(2) for window in windows]
        return States(torch.cat([z.new_zeros(len(z), 1, self.config.width), *h], 1), z, actions)

    def start(self, observed: States, at: int, steps: int, copies: int) -> Window:
        z, actions = self._last(observed.z[:, :at], observed.memory[:, :at])
        return z.repeat_interleave(copies, 0), actions.repeat_interleave(copies, 0)

    def step(
        self, state: States, action: Tensor, carry: Window, noise: Noise
    ) -> tuple[States, Window]:
        window = self._last(torch.cat([carry[0], state.z], 1), torch.cat([carry[1], action], 1))
        outputs = self.outputs(*window)
        return States(outputs.mean(2), self.draw(outputs, window, noise)), window

    def _last(self, z: Tensor, actions: Tensor) -> Window:
        return z[:, -self.config.history :], actions[:, -self.config.history :]
