from typing import NamedTuple

from torch import Tensor


class Losses(NamedTuple):
    """A weighted total to minimise, and its unweighted terms and diagnostics by name. Scalars."""

    total: Tensor
    terms: dict[str, Tensor]
