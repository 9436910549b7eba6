"""Codes of unit length in a few dimensions, so that most of them come into use."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize


class Codebook(nn.Module):
    def __init__(self, codes: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(normalize(torch.randn(codes, width), dim=-1))

    def look_up(self, ids: Tensor) -> Tensor:
        """(...) -> (..., width)"""
        return embedding(ids, normalize(self.vectors, dim=-1))

    @torch.no_grad()
    def nearest(self, features: Tensor) -> Tensor:
        """(..., width) -> ids (...). In fp32, since bf16 cannot tell close codes apart."""
        with torch.autocast(features.device.type, enabled=False):
            return (features.float() @ normalize(self.vectors, dim=-1).T).argmax(-1)

    def quantise(self, features: Tensor, commitment: float) -> tuple[Tensor, dict[str, Tensor]]:
        """The nearest codes, with straight-through gradients; their loss, and their use."""
        features = normalize(features.float(), dim=-1)
        ids = self.nearest(features)
        codes = self.look_up(ids)
        to_features = (codes - features.detach()).square().mean()
        to_codes = (features - codes.detach()).square().mean()
        ones = features.new_ones(ids.numel())
        shares = ones.new_zeros(len(self.vectors)).scatter_add_(0, ids.flatten(), ones) / len(ones)
        return features + (codes - features).detach(), {
            "codebook": to_features + commitment * to_codes,
            "codes_used": (shares > 0).float().mean(),
            "perplexity": torch.special.entr(shares).sum().exp(),
        }
