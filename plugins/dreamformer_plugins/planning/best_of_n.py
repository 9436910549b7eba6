from torch import Tensor

from dreamformer.interfaces.planner import Futures, Planner
from dreamformer.nn.noise import Noise
from dreamformer_plugins.planning.config import BestOfNConfig


class BestOfN(Planner):
    def __init__(self, config: BestOfNConfig) -> None:
        self.config = config

    def plan(self, futures: Futures, chunk: int, noise: Noise) -> Tensor:
        dreams = futures.of_policy(self.config.samples, max(self.config.horizon, chunk))
        return dreams.actions[futures.score(dreams).argmax(), :chunk]
