"""The patch features of a frozen DINOv2 or DINOv3."""

from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor, nn

from dreamformer.interfaces.tokenizer import Views
from dreamformer.nn.imagenet import imagenet_maps
from dreamformer.nn.pixels import to_signed
from dreamformer.runtime.pretrained import load_transformer
from dreamformer_plugins.dino.config import FeaturesConfig
from dreamformer_schemas.base import UserError

KINDS = ("dinov2", "dinov2_with_registers", "dinov3_vit")


class Features(nn.Module):
    """Its weights are saved with the run, so a later change to the published ones does no harm."""

    def __init__(self, config: FeaturesConfig, cameras: Iterable[str]) -> None:
        super().__init__()
        self.cameras, self.patches = list(cameras), config.patches
        self.model = (_untrained if config.random_layers else _pretrained)(config).eval()

    def train(self, mode: bool = True) -> Self:
        """In training mode, DINOv3 would rescale its positions at random."""
        return self

    @torch.no_grad()
    def forward(self, views: Views) -> Tensor:
        """-> (B, T, cameras * patches ** 2, width)"""
        side, features = self.patches * self.model.config.patch_size, []
        for view in (views[name] for name in self.cameras):
            maps = imagenet_maps(to_signed(view.flatten(0, 1)), (side, side))
            patches = self.model(maps).last_hidden_state[:, -(self.patches**2) :]
            features.append(patches.float().unflatten(0, view.shape[:2]))
        return torch.cat(features, dim=2)


def _pretrained(config: FeaturesConfig) -> Any:
    with torch.device("cpu"):  # weights cannot be loaded on the meta device
        model = load_transformer("AutoModel", config.model, "tokenizer.model")
    if (kind := model.config.model_type) not in KINDS:
        raise UserError(f"tokenizer.model is a {kind} model. Name a DINOv2 or DINOv3 Transformer.")
    if (width := model.config.hidden_size) != config.model_width:
        raise UserError(f"{config.model} is {width} wide. Set tokenizer.model_width = {width}.")
    return model.float()


def _untrained(config: FeaturesConfig) -> Any:
    from transformers import Dinov2Config, Dinov2Model

    shape = Dinov2Config(
        hidden_size=config.model_width,
        num_hidden_layers=config.random_layers,
        num_attention_heads=1,
        patch_size=4,
        image_size=4 * config.patches,
    )
    return Dinov2Model(shape).requires_grad_(False)
