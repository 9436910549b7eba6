import torch
from torch import Tensor, nn


class SpatialSoftmax(nn.Module):
    """Each channel's expected position, on a grid from -1 to 1: all the x, then all the y."""

    def forward(self, maps: Tensor) -> Tensor:
        height, width = maps.shape[-2:]
        attention = maps.float().flatten(2).softmax(-1).unflatten(-1, (height, width))
        x, y = (torch.linspace(-1, 1, side, device=maps.device) for side in (width, height))
        return torch.cat([(attention.sum(-2) * x).sum(-1), (attention.sum(-1) * y).sum(-1)], dim=-1)
