"""A sentence's words beside its meaning.

A model that is trained on paraphrases brings "on" close to "off", and "left" to "right". The
vectors that enter its first layer still tell them apart.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm


@torch.no_grad()
def first_and_last(model: Any, tokenizer: Any, sentences: list[str]) -> Tensor:
    """(sentences, 2 * width): the means of a transformer's input and output, each standardised."""
    pieces = tokenizer(sentences, padding=True, return_tensors="pt")
    states = model(**pieces, output_hidden_states=True).hidden_states
    shares = pieces.attention_mask / pieces.attention_mask.sum(1, keepdim=True)
    means = torch.einsum("bt,lbtw->blw", shares, torch.stack([states[0], states[-1]]).float())
    return layer_norm(means, means.shape[-1:]).flatten(1)
