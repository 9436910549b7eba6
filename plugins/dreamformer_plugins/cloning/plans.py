"""MCIL's plans, and GCBC's lack of them. HULC's are DreamFormer's."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import softplus

from dreamformer.nn.mlp import relu_mlp
from dreamformer.nn.noise import Noise
from dreamformer_plugins.actor.plans import NoPlans, PlanModel, Plans
from dreamformer_plugins.cloning.config import CloningConfig
from dreamformer_plugins.cloning.rnn import RNN

LEAST_DEVIATION = 1e-4


class GaussianPlans(PlanModel):
    """Plans are means and standard deviations (B, 2, size)."""

    def __init__(self, config: CloningConfig) -> None:
        super().__init__()
        plan, code, self.size = config.plan, config.state_code, config.gaussian_plan
        hidden = [plan.proposer.width] * plan.proposer.depth
        self.proposer = relu_mlp(code + config.goal_size, *hidden, 2 * self.size)
        self.reader = RNN(
            code, plan.features // 2, plan.blocks, "relu", batch_first=True, bidirectional=True
        )
        self.recogniser = nn.Linear(plan.features, 2 * self.size)

    def propose(self, code: Tensor, goal: Tensor) -> Tensor:
        return _gaussian(self.proposer(torch.cat([code, goal], dim=-1)))

    def summarise(self, codes: Tensor) -> Tensor:
        forward, backward = self.reader(codes)[1][-2:]
        return torch.cat([forward, backward], dim=-1)

    def recognise(self, summary: Tensor) -> Tensor:
        return _gaussian(self.recogniser(summary))

    def draw(self, plans: Tensor, noise: Noise) -> Tensor:
        mean, deviation = plans.unbind(1)
        return mean + deviation * noise.normal(mean.shape)

    def kl(self, recognised: Tensor, proposed: Tensor) -> Tensor:
        q, p = (Normal(each[:, 0], each[:, 1], False) for each in (recognised, proposed))
        return kl_divergence(q, p).sum(-1).mean()


def _gaussian(outputs: Tensor) -> Tensor:
    mean, spread = outputs.float().chunk(2, dim=-1)
    return torch.stack([mean, softplus(spread) + LEAST_DEVIATION], dim=1)


PLAN_MODELS: dict[str, Callable[[CloningConfig], PlanModel]] = {
    "categorical": Plans,
    "gaussian": GaussianPlans,
    "none": NoPlans,
}
