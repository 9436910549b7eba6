"""TWISTER's AC-CPC: a state and the next k actions pick out a crop of the frame k steps on."""

from math import log

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, cross_entropy, grid_sample

from dreamformer.nn.mlp import relu_mlp
from dreamformer.nn.noise import Noise
from dreamformer_plugins.world_model.config import Contrastive

WIDEST = 4 / 3  # a crop's aspect, beside its picture's


class ACCPC(nn.Module):
    def __init__(self, config: Contrastive, state: int, latent: int, action_size: int) -> None:
        super().__init__()
        ahead, widths = range(config.steps), (config.width, config.width)
        self.queries = nn.ModuleList(relu_mlp(state + k * action_size, *widths) for k in ahead)
        self.keys = nn.ModuleList(relu_mlp(latent, *widths) for _ in ahead)
        self.weights = [config.decay**k for k in ahead]

    def forward(self, states: Tensor, targets: Tensor, actions: Tensor, real: Tensor) -> Tensor:
        """Each is (B, T, ..). An action follows its state, and `real` is 0 for padding."""
        losses = []
        for k, weight in enumerate(self.weights):
            count = states.shape[1] - k
            given = [states[:, :count], *(actions[:, i : i + count] for i in range(k))]
            pair = self.queries[k](torch.cat(given, dim=-1)), self.keys[k](targets[:, k:])
            queries, keys = (each.flatten(0, 1) for each in pair)
            losses.append(weight * info_nce(queries, keys, real[:, k:].flatten()))
        return torch.stack(losses).sum() / sum(self.weights)


def info_nce(queries: Tensor, keys: Tensor, real: Tensor) -> Tensor:
    """Each query (n, width) picks its own key from all the real ones, by plain dot products."""
    with torch.autocast(queries.device.type, enabled=False):
        scores = (queries.float() @ keys.float().T).masked_fill(real == 0, -1e9)
    errors = cross_entropy(scores, torch.arange(len(keys), device=keys.device), reduction="none")
    return (errors * real).sum() / real.sum().clamp(min=1)


def random_crops(frames: Tensor, smallest: float, noise: Noise) -> Tensor:
    """Each frame of uint8 (B, T, height, width, 3) gets its own crop, enlarged to its size."""
    area, aspect, place = noise.uniform((*frames.shape[:2], 4)).flatten(0, 1).split([1, 1, 2], 1)
    aspect = (log(WIDEST) * (2 * aspect - 1)).exp()
    sides = (smallest + (1 - smallest) * area) * torch.cat([aspect, 1 / aspect], dim=1)
    sides = sides.sqrt().clamp(max=1)
    centre = (1 - sides) * (2 * place - 1)
    maps = frames.flatten(0, 1).permute(0, 3, 1, 2).float()
    with torch.autocast(frames.device.type, enabled=False):
        grid = affine_grid(
            torch.cat([sides.diag_embed(), centre[..., None]], 2), [*maps.shape], False
        )
        crops = grid_sample(maps, grid, padding_mode="border", align_corners=False)
    return crops.permute(0, 2, 3, 1).round().to(torch.uint8).reshape(frames.shape)
