import torch
from torch import Tensor

from dreamformer.interfaces.planner import Futures, Planner
from dreamformer.interfaces.sequence_model import Rollout
from dreamformer.nn.noise import Noise
from dreamformer_plugins.planning.cem_config import CEMConfig


class CEM(Planner):
    def __init__(self, config: CEMConfig) -> None:
        self.config = config

    def plan(self, futures: Futures, chunk: int, noise: Noise) -> Tensor:
        config = self.config
        mean, std = self._fit(
            futures, futures.of_policy(config.samples, max(config.horizon, chunk))
        )
        for _ in range(config.rounds - 1):
            drawn = mean + std * noise.normal((config.samples - 1, *mean.shape))
            candidates = torch.cat([mean[None], drawn.clamp(-1, 1)])
            mean, std = self._fit(futures, futures.of_actions(candidates))
        return mean[:chunk]

    def _fit(self, futures: Futures, dreams: Rollout) -> tuple[Tensor, Tensor]:
        elites = dreams.actions[futures.score(dreams).topk(self.config.elites).indices]
        return elites.mean(0), elites.std(0)
