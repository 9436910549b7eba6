"""A tokenizer, a sequence model and perhaps a video decoder."""

from typing import Self

import torch
from torch import nn

from dreamformer.interfaces.sequence_model import Dynamics
from dreamformer.interfaces.tokenizer import Tokenizer
from dreamformer.interfaces.video_decoder import VideoDecoder
from dreamformer.runtime.devices import lower_precision
from dreamformer_schemas.scaling import Scaling


class WorldModel[Model: Dynamics](nn.Module):
    def __init__(
        self,
        tokenizer: Tokenizer,
        dynamics: Model,
        decoder: VideoDecoder | None = None,
        scaling: Scaling | None = None,
    ) -> None:
        super().__init__()
        self.tokenizer, self.dynamics, self.decoder = tokenizer, dynamics, decoder
        self.scaling = scaling  # from the robot's units to what these parts take
        if decoder:
            decoder.follow(tokenizer.decode)

    def freeze(self, dtype: torch.dtype = torch.float32) -> Self:
        """Fix the weights, for use under autocast to `dtype`."""
        lower_precision(self, dtype)
        return self.requires_grad_(False).eval()
