"""The returns of a rollout."""

import torch
from torch import Tensor


def lambda_returns(rewards: Tensor, values: Tensor, discount: float, td_lambda: float) -> Tensor:
    """V^lambda of each state but the last.

    `rewards` and `values` (B, H - 1) are those of the state that each step arrives in.
    """
    immediate = rewards + discount * (1 - td_lambda) * values
    returns = [values[:, -1]]
    for step in reversed(immediate.unbind(1)):
        returns.append(step + discount * td_lambda * returns[-1])
    return torch.stack(returns[:0:-1], dim=1)
