"""The input sequence (c_1, z_1, a_1, ..., c_T, z_T, a_T), as vectors."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize, pad

from dreamformer.interfaces.video_model import Prompt
from dreamformer.nn.tokens import learned
from dreamformer_plugins.gaia.config import GAIAConfig
from dreamformer_schemas.parts import LatentSpec

ACTION_GAIN = 10  # on the first weights, so that an action is not lost beside its position


class Slots(nn.Module):
    """A step has m text slots, n image slots and l action slots."""

    def __init__(
        self, config: GAIAConfig, latent: LatentSpec, action_size: int, frames: int, text: int
    ) -> None:
        super().__init__()
        assert latent.vocabulary
        width, self.each = config.width, config.action_tokens == "each"
        self.image = slice(config.text_tokens, config.text_tokens + latent.tokens)
        self.count = self.image.stop + (action_size if self.each else 1)
        self.text = nn.Linear(text, width) if config.text_tokens else None
        self.tokens = learned(latent.vocabulary, width)
        self.actions = learned(action_size, width)
        self.no_text, self.no_action, self.start = learned(width), learned(width), learned(width)
        self.times, self.places = learned(frames, 1, width), learned(self.count, width)
        self.before = learned(latent.vocabulary, width) if config.shortcuts else None

    def forward(self, ids: Tensor, prompt: Prompt) -> Tensor:
        """(B, T, n) -> (B, T * slots, width). Position i is the input that predicts slot i."""
        batch, frames, _ = ids.shape
        actions = ACTION_GAIN * prompt.actions.unsqueeze(-1) * self.actions
        actions = actions if self.each else actions.sum(2, keepdim=True)
        actions = actions.where(prompt.has_action[..., None, None], self.no_action)
        text = actions[:, :, :0]
        if self.text:
            text = self.text(normalize(prompt.text, dim=-1))
            text = text.where(prompt.has_text[..., None, None], self.no_text)
        slots = torch.cat([text, embedding(ids, self.tokens), actions], dim=2)
        slots = (slots + self.times[:frames] + self.places).flatten(1, 2)
        inputs = torch.cat([self.start.expand(batch, 1, -1), slots[:, :-1]], dim=1)
        if self.before is None:
            return inputs
        handed = embedding(ids[:, :-1], self.before) + actions[:, :-1].sum(2, keepdim=True)
        handed = pad(handed, (0, 0, 0, 0, 1, 0)) + text.sum(2, keepdim=True)
        around = (0, 0, self.image.start, self.count - self.image.stop)
        return inputs + pad(handed, around).flatten(1, 2)
