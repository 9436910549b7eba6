import hashlib

from torch import nn

from dreamformer.runtime.weights import tensor_digest


def fingerprint(model: nn.Module, vocabulary: dict[str, int]) -> str:
    """By value, since the names of a model's tensors vary with the library's version."""
    weights = sorted(tensor_digest({"": weight}) for weight in model.parameters())
    return hashlib.sha256(repr((weights, sorted(vocabulary.items()))).encode()).hexdigest()
