"""Small convolutional encoders, learnt with the policy."""

from math import prod

import torch
from torch import Tensor, nn

from dreamformer.interfaces.tokenizer import Views
from dreamformer.nn.mlp import normed_mlp
from dreamformer.nn.pixels import to_signed
from dreamformer.nn.spatial_softmax import SpatialSoftmax
from dreamformer_plugins.cloning.config import CloningConfig
from dreamformer_schemas.data import DataSpec


class Perception(nn.Module):
    def __init__(self, config: CloningConfig, spec: DataSpec) -> None:
        super().__init__()
        self.cameras, self.share = sorted(spec.cameras), config.state_code // len(spec.cameras)
        self.encoders = nn.ModuleList()
        for name in self.cameras:
            layers, inputs = nn.Sequential(), 3
            for outputs, kernel, stride in config.convolutions:
                layers.extend([nn.Conv2d(inputs, outputs, kernel, stride), nn.ReLU(inplace=True)])
                inputs = outputs
            on_hand = name == config.hand_camera
            width = inputs * (prod(config.last_map(spec.cameras[name])) if on_hand else 2)
            layers.append(nn.Flatten() if on_hand else SpatialSoftmax())
            self.encoders.append(layers.append(normed_mlp(width, config.view_features, self.share)))
        self.to(memory_format=torch.channels_last)

    def forward(self, views: Views) -> Tensor:
        """(B, T, state_code)"""
        codes = [
            encoder(to_signed(views[name].flatten(0, 1)).permute(0, 3, 1, 2))
            for name, encoder in zip(self.cameras, self.encoders, strict=True)
        ]
        return torch.unflatten(torch.cat(codes, dim=-1), 0, views[self.cameras[0]].shape[:2])

    def part(self, codes: Tensor, camera: str) -> Tensor:
        return codes.narrow(-1, self.share * self.cameras.index(camera), self.share)
