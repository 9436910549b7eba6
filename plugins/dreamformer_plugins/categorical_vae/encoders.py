"""One view (frames, 3, height, width) -> (frames, width)."""

from itertools import pairwise
from math import ceil

import torch
from torch import Tensor, nn

from dreamformer.nn.spatial_softmax import SpatialSoftmax
from dreamformer_plugins.categorical_vae.config import ViewsConfig
from dreamformer_plugins.categorical_vae.norms import norm
from dreamformer_schemas.data import Size


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, kind: str) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            norm(kind, outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            norm(kind, outputs),
        )
        self.stride = stride
        self.shortcut: nn.Module = nn.Identity()
        if stride != 1 or inputs != outputs:
            projection = nn.Conv2d(inputs, outputs, 1, bias=False)
            self.shortcut = nn.Sequential(projection, norm(kind, outputs))

    def forward(self, maps: Tensor) -> Tensor:
        # oneDNN's own strided 1x1 convolution corrupts memory in the backward pass of large
        # channels-last maps, so the stride is taken first.
        kept = maps[..., :: self.stride, :: self.stride]
        return torch.relu_(self.branch(maps) + self.shortcut(kept))


class ResNet(nn.Sequential):
    """ResNet-18 under the default settings, with a spatial softmax in place of its classifier."""

    def __init__(self, config: ViewsConfig, size: Size) -> None:
        first = config.channels[0]
        super().__init__(
            nn.Conv2d(3, first, 7, 2, 3, bias=False),
            norm(config.norm, first),
            nn.MaxPool2d(3, 2, 1),  # before the ReLU, with which it commutes: a quarter of the work
            nn.ReLU(),
        )
        for stage, (inputs, outputs) in enumerate(pairwise((first, *config.channels))):
            self.append(Residual(inputs, outputs, 2 if stage else 1, config.norm))
            for _ in range(config.blocks - 1):
                self.append(Residual(outputs, outputs, 1, config.norm))
        self.append(SpatialSoftmax())
        self.width = 2 * config.channels[-1]


class ShallowCNN(nn.Sequential):
    def __init__(self, config: ViewsConfig, size: Size) -> None:
        super().__init__()
        height, width = size
        for layer, (inputs, outputs) in enumerate(pairwise((3, *config.channels))):
            kernel, stride, padding = (4, 4, 0) if (layer, config.patch) == (0, 4) else (3, 2, 1)
            if not padding and (height % 4 or width % 4):
                self.append(nn.ReplicationPad2d((0, -width % 4, 0, -height % 4)))
            self.append(nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False))
            self.extend([norm(config.norm, outputs), nn.ReLU(inplace=True)])
            height, width = ceil(height / stride), ceil(width / stride)
        self.append(nn.Flatten())
        self.width = config.channels[-1] * height * width


ENCODERS: dict[str, type[ResNet | ShallowCNN]] = {"resnet": ResNet, "cnn": ShallowCNN}
