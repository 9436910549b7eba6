"""The contracts of action heads, objectives and planners."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dreamformer import registry
from dreamformer.interfaces.action_head import ActionHead
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.objective import Demonstrated, Experience, Returns
from dreamformer.interfaces.planner import Futures
from dreamformer.interfaces.sequence_model import Rollout, States
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise, Shard
from dreamformer.testing.promises import (
    require,
    require_alike,
    require_learning,
    require_shape,
    with_a_twin,
)
from dreamformer.testing.registration import check_config
from dreamformer.testing.stand_ins import SPEC, B, T
from dreamformer_schemas.agent_parts import HeadConfig, Need, ObjectiveConfig, PlannerConfig
from dreamformer_schemas.data import DataSpec

WIDTH, A = 16, SPEC.action_size


def check_head(config: HeadConfig, spec: DataSpec = SPEC) -> None:
    check_config(config)
    head, twin = with_a_twin(lambda: registry.build(config, WIDTH, spec))
    features, shape = Noise(0).normal((B, T, WIDTH)), (B, T, config.chunk, spec.action_size)
    for greedy in (False, True):
        sample = head.sample(features, Noise(1), greedy)
        require_shape(sample, shape, "a sample")
        again = twin.sample(features, Noise(1), greedy)
        require_alike(again, sample, "a sample must follow from the saved weights and the noise")
        alone = head.sample(features[1:], Noise(1, shard=Shard(1, B)), greedy)
        require_alike(alone, sample[1:], "a row's sample must not depend on the rest of the batch")
    if "sample_gradients" in config.offers:
        require_learning(head, Losses(head.sample(features, Noise(1)).sum(), {}))
    actions = 2 * Noise(2).uniform(shape) - 1
    actions[..., spec.binary_actions] = actions[..., spec.binary_actions].sign()
    if "log_probabilities" in config.offers:
        require_shape(head.log_prob(features, actions), shape[:3], "a log-probability")
    mask = (torch.arange(T) < 3)[:, None].expand(shape[:3])
    loss = head.loss(features, actions, mask, Noise(3))
    other = head.loss(features, actions.where(mask[..., None], -actions), mask, Noise(3))
    require_alike(other, loss, "masked actions must play no part in the loss")
    require_learning(head.train(), Losses(head.loss(features, actions, mask, Noise(3)), {}))


class _LinearHead(ActionHead):
    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Linear(WIDTH, A)

    def loss(self, features: Tensor, actions: Tensor, mask: Tensor, noise: Noise) -> Tensor:
        return masked_mean(-self.log_prob(features, actions).flatten(1), mask.flatten(1))

    def sample(self, features: Tensor, noise: Noise, greedy: bool = False) -> Tensor:
        mean: Tensor = self.mean(features).unsqueeze(2)
        return mean if greedy else mean + noise.normal(mean.shape)

    def log_prob(self, features: Tensor, actions: Tensor) -> Tensor:
        errors: Tensor = actions - self.mean(features).unsqueeze(2)
        return -errors.square().sum(-1) / 2


def _walk(actions: Tensor, log_probs: Tensor | None = None) -> Rollout:
    """In a world whose state is the sum of the actions so far."""
    places = nn.functional.pad(actions.cumsum(1), (0, 0, 1, 0))
    return Rollout(States(places[..., :0], places.unsqueeze(2)), actions, log_probs)


@dataclass
class _Experience(Experience):
    """It gives only what an objective has declared."""

    head: ActionHead
    noise: Noise
    needs: frozenset[Need]

    @property
    def demonstrated(self) -> Demonstrated:
        chunks, mask = Noise(1).uniform((B, T, 1, A)), torch.ones(B, T, 1, dtype=torch.bool)
        return Demonstrated(Noise(0).normal((B, T, WIDTH)), chunks, mask)

    @property
    def imagined_features(self) -> Tensor:
        require(self.needs, "an objective that reads a rollout must declare `rollouts`")
        return Noise(2).normal((B, T, WIDTH))

    @property
    def rollout(self) -> Rollout:
        features = self.imagined_features
        chunks = self.head.sample(features, Noise(3))
        scored = "log_probabilities" in self.needs
        log_probs = self.head.log_prob(features, chunks.detach())[..., 0] if scored else None
        chunks = chunks if "dynamics_gradients" in self.needs else chunks.detach()
        return _walk(chunks[:, :, 0], log_probs)

    @property
    def usual_actions(self) -> Tensor:
        require(self.needs, "an objective that reads the usual actions must declare `rollouts`")
        return torch.tensor([[0.0], [0.5]]).expand(B, 2, A)

    @property
    def returns(self) -> Returns:
        require("returns" in self.needs, "an objective that reads the returns must declare them")
        rewards = -self.rollout.states.z[:, 1:].square().mean((2, 3))
        return Returns(rewards, rewards.flip(1).cumsum(1).flip(1), torch.zeros(B, T))


def check_objective(config: ObjectiveConfig) -> None:
    check_config(config)
    objective, head = registry.build(config), _LinearHead()
    first, second = (objective(_Experience(head, Noise(4), config.needs)) for _ in range(2))
    require_alike(second.total, first.total, "an objective must draw from the experience's noise")
    require_learning(head, first)


class _Futures(Futures):
    """The best future stays at the origin, and the policy wanders."""

    def __init__(self) -> None:
        self.noise = Noise(0)

    def of_policy(self, count: int, steps: int) -> Rollout:
        return _walk(2 * self.noise.uniform((count, steps, A)) - 1)

    def of_actions(self, actions: Tensor) -> Rollout:
        return _walk(actions)

    def score(self, rollout: Rollout) -> Tensor:
        return -rollout.states.z[:, :3].square().mean((1, 2, 3))


def check_planner(config: PlannerConfig) -> None:
    check_config(config)
    planner, futures = registry.build(config), _Futures()
    for chunk in (1, 2):
        plan = planner.plan(_Futures(), chunk, Noise(1))
        require_shape(plan, (chunk, A), "a plan")
        again = planner.plan(_Futures(), chunk, Noise(1))
        require_alike(again, plan, "a plan must follow from the futures and the noise")
    planned = torch.stack([planner.plan(futures, 2, Noise(seed)) for seed in range(16)])
    ours, usual = futures.score(_walk(planned)), futures.score(futures.of_policy(256, 2))
    require(ours.mean() > usual.quantile(0.7), "plans must score above the policy's own actions")
