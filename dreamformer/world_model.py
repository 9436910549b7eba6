"""A tokenizer, a sequence model and perhaps a video decoder, as a recipe names them."""

from typing import Any, Generic, Self, TypeVar

import torch
from torch import nn

from dreamformer import registry
from dreamformer.devices import lower_precision
from dreamformer.interfaces.sequence_model import SequenceModel
from dreamformer.interfaces.tokenizer import Tokenizer
from dreamformer.interfaces.video_decoder import VideoDecoder
from dreamformer.interfaces.video_model import VideoModel
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.parts import LatentSpec, SequenceModelConfig
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.video import VideoModelConfig

Dynamics = TypeVar("Dynamics", bound=SequenceModel | VideoModel)


def build_dynamics(
    config: SequenceModelConfig, latent: LatentSpec, action_size: int, frames: int, text_width: int
) -> Any:
    text = (text_width,) if isinstance(config, VideoModelConfig) else ()
    return registry.build(config, latent, action_size, frames, *text)


class WorldModel(nn.Module, Generic[Dynamics]):
    def __init__(self, recipe: Recipe, spec: DataSpec) -> None:
        super().__init__()
        latent, frames = recipe.tokenizer.latent(spec), recipe.wm.sequence_length
        self.tokenizer: Tokenizer = registry.build(recipe.tokenizer, spec)
        self.dynamics: Dynamics = build_dynamics(
            recipe.sequence_model, latent, spec.action_size, frames, recipe.language.width
        )
        self.decoder: VideoDecoder | None = None
        if recipe.decoder:
            self.decoder = registry.build(recipe.decoder, latent, recipe.tokenizer.views(spec))

    def freeze(self, dtype: torch.dtype = torch.float32) -> Self:
        """Fix the weights, for use under autocast to `dtype`."""
        lower_precision(self, dtype)
        return self.requires_grad_(False).eval()
