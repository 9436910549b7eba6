from abc import abstractmethod
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.sequence_model import Conditions, Dynamics, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise
from dreamformer_schemas.base import UserError
from dreamformer_schemas.video import Conditioning


@dataclass(frozen=True)
class Prompt:
    """What a clip is conditioned on. Where a flag is false, its values are to be ignored."""

    actions: Tensor  # (B, T, A)
    has_action: Tensor  # (B, T)
    text: Tensor  # (B, T, m, text width): the sentence that each frame shows
    has_text: Tensor  # (B, T)
    real: Tensor | None = None  # (B, T): false where a short episode is padded, standing still
    negative: Tensor | None = None  # like `text`: what guidance steers away from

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

    def for_guidance(self, guided: bool, actions: bool) -> "Prompt":
        """If `guided`, beside its negative; or else beside itself with no text, or no `actions`."""
        if self.negative is None:
            return self.beside(self.only(actions)) if guided else self
        if not guided:
            raise UserError("--negative acts through guidance. Raise sequence_model.guidance.")
        return self.beside(replace(self, text=self.negative))

    def _given(self) -> dict[str, Tensor]:
        return {name: values for name, values in vars(self).items() if values is not None}


class VideoModel(Dynamics):
    """A sequence model that samples token ids, which are all that its states hold.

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

    def observe(self, latent: Latent, actions: Tensor) -> States:
        ids = latent.code.long()
        return States(actions.new_zeros(*ids.shape[:2], 0), ids, memory=actions)

    def start(self, observed: States, at: int, steps: int, copies: int) -> tuple[Tensor, Tensor]:
        ids, actions = observed.z[:, :at, :, 0], observed.memory[:, :at]
        return ids.repeat_interleave(copies, 0), actions.repeat_interleave(copies, 0)

    def step(
        self, state: States, action: Tensor, carry: tuple[Tensor, Tensor], noise: Noise
    ) -> tuple[States, tuple[Tensor, Tensor]]:
        ids = torch.cat([carry[0], state.z[..., 0]], dim=1)
        actions = torch.cat([carry[1], action.detach()], dim=1)
        clip = self._continued(ids, ids.shape[1], pad(actions, (0, 0, 0, 1)), Conditions(), noise)
        return States(state.h, clip[:, -1:]), (ids, actions)

    def whole_clip(
        self, seen: Latent, context: int, actions: Tensor, told: Conditions, noise: Noise
    ) -> Tensor:
        return self._continued(seen.code[..., 0], context, actions, told, noise)

    def _continued(
        self, seen: Tensor, context: int, actions: Tensor, told: Conditions, noise: Noise
    ) -> Tensor:
        (batch, frames, _), device = actions.shape, actions.device
        times = torch.arange(frames, device=device).expand(batch, -1)
        ids = pad(seen, (0, 0, 0, frames - seen.shape[1]))
        known = (times < context).unsqueeze(-1).expand_as(ids)
        if told.outside is not None:
            known = known | told.outside.to(device)
        text = actions.new_zeros(batch, *self.text_shape) if told.text is None else told.text
        text = text.to(device).unsqueeze(1).expand(-1, frames, -1, -1)
        # A sentence is first heard at the last real frame, as a label begins there.
        heard = (times >= context - 1) & (told.text is not None)
        prompt = Prompt(actions, (times >= 0) & told.actions, text, heard)
        if told.negative is not None:
            prompt = replace(prompt, negative=told.negative.to(device)[:, None].expand_as(text))
        return self.generate(ids, known, prompt, noise).unsqueeze(-1)
