"""Relative motions between the world's frame and the hand's."""

import torch
from torch import Tensor


def to_hand(motions: Tensor, angles: Tensor) -> Tensor:
    """(..., 6 or more) motions, given the hand's roll, pitch and yaw (..., 3)."""
    turned = (_matrix(angles) * motions[..., None, :6]).sum(-1)
    return torch.cat([turned, motions[..., 6:]], dim=-1)


def to_world(motions: Tensor, angles: Tensor) -> Tensor:
    turned = torch.linalg.solve(_matrix(angles), motions[..., :6])
    return torch.cat([turned, motions[..., 6:]], dim=-1)


def _matrix(angles: Tensor) -> Tensor:
    """(..., 6, 6): the rotation's transpose, and the rates about the hand's axes of each angle."""
    (sr, sp, sy), (cr, cp, cy) = angles.sin().unbind(-1), angles.cos().unbind(-1)
    zero, one = torch.zeros_like(sr), torch.ones_like(sr)
    rows = [
        [cy * cp, sy * cp, -sp, zero, zero, zero],
        [cy * sp * sr - sy * cr, sy * sp * sr + cy * cr, cp * sr, zero, zero, zero],
        [cy * sp * cr + sy * sr, sy * sp * cr - cy * sr, cp * cr, zero, zero, zero],
        [zero, zero, zero, one, zero, -sp],
        [zero, zero, zero, zero, cr, cp * sr],
        [zero, zero, zero, zero, -sr, cp * cr],
    ]
    return torch.stack([torch.stack(row, dim=-1) for row in rows], dim=-2)
