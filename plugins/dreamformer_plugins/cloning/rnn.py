"""The baselines' recurrent layers."""

from typing import Any

import torch
from torch import nn


class RNN(nn.RNN):
    """Under bf16 autocast cuDNN would compute in fp16, where unscaled gradients round to zero."""

    def forward(self, *inputs: Any) -> Any:
        device = inputs[0].device.type
        if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16:
            with torch.backends.cudnn.flags(enabled=False):
                return super().forward(*inputs)
        return super().forward(*inputs)
