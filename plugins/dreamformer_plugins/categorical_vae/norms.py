from torch import nn

GROUP = 16  # channels; with fewer, the CPU's channels-last kernel is several times slower


def norm(kind: str, channels: int) -> nn.Module:
    if kind == "batch":
        return nn.BatchNorm2d(channels)
    return nn.GroupNorm(1 if channels % GROUP else channels // GROUP, channels)
