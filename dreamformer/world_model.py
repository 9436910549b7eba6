"""A tokenizer and a sequence model, as a recipe names them."""

from typing import Self

import torch
from torch import nn

from dreamformer import registry
from dreamformer.interfaces.sequence_model import SequenceModel
from dreamformer.interfaces.tokenizer import Tokenizer
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.recipe import Recipe


class WorldModel(nn.Module):
    def __init__(self, recipe: Recipe, spec: DataSpec) -> None:
        super().__init__()
        latent, frames = recipe.tokenizer.latent(spec), recipe.wm.sequence_length
        self.tokenizer: Tokenizer = registry.build(recipe.tokenizer, spec)
        self.dynamics: SequenceModel = registry.build(
            recipe.sequence_model, latent, spec.action_size, frames
        )

    def freeze(self, dtype: torch.dtype = torch.float32) -> Self:
        """Fix the weights, for use under autocast to `dtype`.

        Autocast would convert a frozen matrix again at every step of a rollout, and keep each
        copy for the backward pass.
        """
        for module in self.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)
        return self.requires_grad_(False).eval()
