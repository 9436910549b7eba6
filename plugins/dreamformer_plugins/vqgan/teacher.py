"""A frozen DINOv2 model: the target of the distillation, and the judge of the perceptual loss."""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, interpolate

from dreamformer.nn.imagenet import imagenet_maps
from dreamformer.runtime.devices import lower_precision
from dreamformer.runtime.pretrained import load_transformer
from dreamformer_plugins.vqgan.config import VQGANConfig
from dreamformer_schemas.base import UserError


class Teacher:
    """Not a module: its weights are no part of a run."""

    def __init__(self, config: VQGANConfig, device: torch.device) -> None:
        self.config = config
        self.model = load_transformer("Dinov2Model", config.teacher, "tokenizer.teacher").to(device)
        if (width := self.model.config.hidden_size) != config.teacher_width:
            raise UserError(
                f"{config.teacher} has features of width {width}. Set tokenizer.teacher_width = "
                f"{width}."
            )
        if torch.is_autocast_enabled(device.type):
            lower_precision(self.model, torch.get_autocast_dtype(device.type))

    def losses(self, real: Tensor, decoded: Tensor, guess: Tensor) -> dict[str, Tensor]:
        """Pictures in [-1, 1], and what their codes say of the features, (frames, N, width)."""
        config, distils = self.config, bool(self.config.distillation_weight)
        truth = self._features(real, None if distils else config.perceptual_layers)
        seen = self._features(decoded, config.perceptual_layers)
        distances = [_distance(a, b) for a, b in zip(seen, truth, strict=False)]
        terms = {"perceptual": torch.stack(distances).mean()}
        if distils:
            patches = self.model.layernorm(truth[-1])[:, 1:].float().mT
            patches = patches.unflatten(-1, (config.teacher_patches, -1))
            target = interpolate(patches, config.grid, mode="bilinear", antialias=True)
            terms["distillation"] = _distance(guess, target.flatten(2).mT)
        return terms

    def _features(self, pictures: Tensor, layers: int | None) -> list[Tensor]:
        """After each layer: (frames, 1 + patches, width)."""
        side = self.config.teacher_patches * self.model.config.patch_size
        features = [self.model.embeddings(imagenet_maps(pictures, (side, side)))]
        for layer in self.model.encoder.layer[:layers]:
            features.append(layer(features[-1]))
        return features[1:]


def _distance(first: Tensor, second: Tensor) -> Tensor:
    return 1 - cosine_similarity(first.float(), second.float(), dim=-1).mean()
