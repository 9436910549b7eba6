"""Means that leave out padding."""

from torch import Tensor


def masked_mean(values: Tensor, real: Tensor | None) -> Tensor:
    """Of values (B, T', ..) that belong to the last T' frames of `real` (B, T).

    Each row counts once, so the result does not depend on how a batch is divided.
    """
    if real is None:
        return values.mean()
    real = real[:, -values.shape[1] :]
    frames = values.reshape(*real.shape, -1).mean(-1)
    return ((frames * real).sum(1) / real.sum(1).clamp(min=1)).mean()
