import torch
from torch import Tensor, nn

GROUP = 16  # channels; with fewer, the CPU's channels-last kernel is several times slower


class GroupNorm(nn.GroupNorm):
    """Keeps its input's precision. On a GPU, autocast would widen every map to fp32."""

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight.to(input.dtype), self.bias.to(input.dtype)
        with torch.autocast(input.device.type, enabled=False):
            return nn.functional.group_norm(input, self.num_groups, weight, bias, self.eps)


def norm(kind: str, channels: int) -> nn.Module:
    if kind == "batch":
        return nn.BatchNorm2d(channels)
    return GroupNorm(1 if channels % GROUP else channels // GROUP, channels)
