"""Pictures as networks that were pretrained on ImageNet's statistics take them."""

from torch import Tensor

from dreamformer.nn.pixels import resized
from dreamformer_schemas.data import Size

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def imagenet_maps(pictures: Tensor, size: Size) -> Tensor:
    """(frames, height, width, 3) in [-1, 1] -> (frames, 3, *size)"""
    levels = (resized(pictures, size).float() + 1) / 2
    return ((levels - levels.new_tensor(MEAN)) / levels.new_tensor(DEVIATION)).permute(0, 3, 1, 2)
