from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from dreamformer.interfaces.losses import Losses
from dreamformer.nn.noise import Noise
from dreamformer_schemas.video import Conditioning


@dataclass(frozen=True)
class Prompt:
    """What a clip is conditioned on. Where a flag is false, its values are to be ignored."""

    actions: Tensor  # (B, T, A)
    has_action: Tensor  # (B, T)
    text: Tensor  # (B, T, m, text width): the sentence that each frame shows
    has_text: Tensor  # (B, T)
    real: Tensor | None = None  # (B, T): false where a short episode is padded, standing still

    def at(self, frames: slice | Tensor) -> "Prompt":
        return Prompt(**{name: values[:, frames] for name, values in self._given().items()})

    def only(self, actions: Tensor | bool = False, text: Tensor | bool = False) -> "Prompt":
        """A tensor (B, 1) chooses for each clip."""
        return replace(self, has_action=self.has_action & actions, has_text=self.has_text & text)

    def dropped(self, shares: Conditioning, noise: Noise) -> "Prompt":
        """Each clip keeps its actions, its text, both or neither."""
        draw = noise.uniform((len(self.actions), 1))
        with_actions = shares.actions + shares.both
        with_text = (draw >= shares.actions) & (draw < with_actions + shares.text)
        return self.only(draw < with_actions, with_text)

    def beside(self, other: "Prompt") -> "Prompt":
        """One batch of both."""
        return Prompt(**{k: torch.cat([v, getattr(other, k)]) for k, v in self._given().items()})

    def _given(self) -> dict[str, Tensor]:
        return {name: values for name, values in vars(self).items() if values is not None}


class VideoModel(nn.Module, ABC):
    """A sequence model that samples token ids, and so has no states for an agent to learn in.

    Built as `target(config, latent_spec, action_size, frames, text_width)`.
    """

    text_shape: tuple[int, int]
    """Of one sentence: m, and the text width."""

    @abstractmethod
    def losses(self, ids: Tensor, prompt: Prompt, noise: Noise) -> Losses:
        """On clips (B, T, N) of the trained length."""

    @abstractmethod
    def generate(self, ids: Tensor, known: Tensor, prompt: Prompt, noise: Noise) -> Tensor:
        """Clips (B, T, N) of any length, with new ids wherever `known` is false.

        The ids that stood there play no part.
        """
