"""Dynamics that predict a frame from the last few, and remember nothing else."""

from abc import abstractmethod

import torch
from torch import Tensor

from dreamformer.interfaces.sequence_model import SequenceModel, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise
from dreamformer_plugins.dino.config import WindowConfig

Window = tuple[Tensor, Tensor]  # frames (B, T, N, width), and the action after each (B, T, A)
Carry = tuple[Window, tuple[Tensor, ...]]  # and the actions since the last predicted frame


class WindowModel(SequenceModel):
    """h is the mean of the outputs that predict its frame. With no history it is zero.

    It predicts one frame in `skip`, from the joined actions, and its dreams stand still between.
    """

    config: WindowConfig

    @property
    def skip(self) -> int:
        return self.config.frame_skip

    @abstractmethod
    def outputs(self, z: Tensor, actions: Tensor) -> Tensor:
        """Up to `history` frames -> the outputs for the next, (B, 1, N, width)"""

    @abstractmethod
    def draw(self, outputs: Tensor, window: Window, noise: Noise) -> Tensor:
        """That frame's latent (B, 1, N, latent width)."""

    def observe(self, latent: Latent, actions: Tensor) -> States:
        z = latent.z
        none = z.new_zeros(len(z), min(self.skip, z.shape[1]), self.config.width)
        windows = (self._before(z, actions, t) for t in range(self.skip, z.shape[1]))
        h = [self.outputs(*window).mean(2) for window in windows]
        return States(torch.cat([none, *h], 1), z, actions)

    def start(self, observed: States, at: int, steps: int, copies: int) -> Carry:
        z, actions = self._before(observed.z, observed.memory, at)
        return (z.repeat_interleave(copies, 0), actions.repeat_interleave(copies, 0)), ()

    def step(
        self, state: States, action: Tensor, carry: Carry, noise: Noise
    ) -> tuple[States, Carry]:
        (z, actions), since = carry[0], (*carry[1], action)
        if len(since) < self.skip:
            return state, ((z, actions), since)
        window = self._last(
            torch.cat([z, state.z], 1), torch.cat([actions, torch.cat(since, 2)], 1)
        )
        outputs = self.outputs(*window)
        return States(outputs.mean(2), self.draw(outputs, window, noise)), (window, ())

    def _skipping(self, latent: Latent, actions: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The frames that training sees, their joined actions, and which are real."""
        z, skip = latent.z.detach()[:, :: self.skip], self.skip
        joined = actions[:, : (z.shape[1] - 1) * skip].unflatten(1, (-1, skip)).flatten(2)
        return z, joined, None if latent.real is None else latent.real[:, ::skip]

    def _before(self, z: Tensor, actions: Tensor, frame: int) -> Window:
        """What that frame is predicted from."""
        first, steps = frame % self.skip, (frame // self.skip, self.skip)
        joined = actions[:, first:frame].unflatten(1, steps).flatten(2)
        return self._last(z[:, first : frame : self.skip], joined)

    def _last(self, z: Tensor, actions: Tensor) -> Window:
        return z[:, -self.config.history :], actions[:, -self.config.history :]
