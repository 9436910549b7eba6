"""What a simulator shows, as a trained network takes it."""

from collections.abc import Sequence

import numpy as np
import torch

from dreamformer.interfaces.policy import Observation
from dreamformer.runtime.images import resize
from dreamformer_schemas.data import DataSpec


def as_views(
    observations: Sequence[Observation], fields: Sequence[str], spec: DataSpec, device: torch.device
) -> dict[str, torch.Tensor]:
    """Each field as (B, 1, ..), with each camera at the size that `spec` gives it."""
    views = {}
    for name in fields:
        given, size = [seen[name] for seen in observations], spec.cameras.get(name)
        frames = np.stack([resize(x, size) if size else x.astype(np.float32) for x in given])
        views[name] = torch.from_numpy(frames).to(device).unsqueeze(1)
    return views
