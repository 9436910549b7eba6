from torch import Tensor
from torch.nn.functional import huber_loss

from dreamformer.interfaces.reward import Reward
from dreamformer.interfaces.sequence_model import States
from dreamformer_example.config import HuberConfig


class Huber(Reward):
    def __init__(self, config: HuberConfig) -> None:
        self.delta = config.delta

    def __call__(self, imagined: States, expert: States) -> Tensor:
        ours, theirs = imagined.features().float(), expert.features().float()
        return -huber_loss(ours, theirs, reduction="none", delta=self.delta).mean(-1)
