from torch import Tensor, nn

from dreamformer.interfaces.action_head import ActionHead
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise
from dreamformer_example.config import LogisticConfig
from dreamformer_schemas.data import DataSpec


class Logistic(ActionHead):
    def __init__(self, config: LogisticConfig, width: int, spec: DataSpec) -> None:
        super().__init__()
        self.config, self.layer = config, nn.Linear(width, config.chunk * spec.action_size)

    def loss(self, features: Tensor, actions: Tensor, mask: Tensor, noise: Noise) -> Tensor:
        errors = ((actions - self._mean(features)) / self.config.scale).abs()
        nll = errors + 2 * nn.functional.softplus(-errors)
        return masked_mean(nll.flatten(1, 2), mask.flatten(1))

    def sample(self, features: Tensor, noise: Noise, greedy: bool = False) -> Tensor:
        mean = self._mean(features)
        return mean if greedy else mean + self.config.scale * noise.uniform(mean.shape).logit(1e-5)

    def _mean(self, features: Tensor) -> Tensor:
        """(B, T, width) -> (B, T, K, A)"""
        mean: Tensor = self.layer(features).float().unflatten(-1, (self.config.chunk, -1))
        return mean
