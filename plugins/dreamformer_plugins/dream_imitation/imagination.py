"""One update's experience: the expert's windows, and what the actor imagines from their starts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.func import functional_call

from dreamformer.dreaming.returns import lambda_returns
from dreamformer.dreaming.rollout import replay, rollout
from dreamformer.interfaces.algorithm import Batch
from dreamformer.interfaces.objective import Demonstrated, Experience, Returns
from dreamformer.interfaces.sequence_model import Act, Choice, Rollout, States
from dreamformer.nn.noise import Noise
from dreamformer_schemas.agent_parts import Need
from dreamformer_schemas.data import ACTION

if TYPE_CHECKING:
    from dreamformer_plugins.dream_imitation.actor_critic import ActorCritic

WITH_GRADIENTS = {"dynamics_gradients", "log_probabilities"}


def chunk_by_chunk(choose: Callable[[States, Tensor, int], Choice], before: Tensor) -> Act:
    """From choices of K actions (B, K, A), with their log-probabilities (B, K), to single ones.

    `choose` is given the state, the actions up to it and its step. Those begin with `before`.
    """
    queue: list[Choice] = []
    taken = [before]

    def act(state: States, step: int) -> Choice:
        if not queue:
            actions, log_probs = choose(state, torch.cat(taken, dim=1), step)
            each = [None] * actions.shape[1] if log_probs is None else log_probs.split(1, dim=1)
            queue.extend(map(Choice, actions.split(1, dim=1), each))
            taken.append(actions.detach())
        return queue.pop(0)

    return act


@dataclass
class Imagination(Experience):
    stage: "ActorCritic"
    batch: Batch
    observed: States
    context: int  # how many of the observed states come before the window
    condition: Tensor  # (B, condition): the goal and the plan
    noise: Noise
    needs: frozenset[Need]

    def __post_init__(self) -> None:
        self.agent, self.config = self.stage.model, self.stage.config
        self.head, self.dynamics = self.agent.head, self.stage.setup.world_model.dynamics
        self.projected = self.agent.project(self.condition)
        self.before = self.batch[ACTION][:, : self.context]

    @cached_property
    def demonstrated(self) -> Demonstrated:
        features = self._features(
            self.observed.between(self.context, -1), self.batch[ACTION][:, :-1]
        )
        return Demonstrated(features, self.batch["chunks"], self.batch["chunk_mask"])

    @cached_property
    def rollout(self) -> Rollout:
        act, steps = chunk_by_chunk(self._choose, self.before), self.config.horizon - 1
        return rollout(self.dynamics, self.observed, self.context, act, steps, self.noise)

    @cached_property
    def imagined_features(self) -> Tensor:
        return self._features(
            self.rollout.states.between(0, -1), self._taken[:, :-1], detached=True
        )

    @property
    def usual_actions(self) -> Tensor:
        return self.batch["usual_actions"]

    @cached_property
    def returns(self) -> Returns:
        config, states = self.config, self.agent.see(self.rollout.states, self._taken)
        rewards = self.rewards(self.rollout.states, self.config.dreamt_expert)
        if config.mask_padding:
            rewards = rewards * self.batch["chunk_mask"][..., 0]
        targets = self.stage.target.value(states[:, 1:], self.condition)
        returns = lambda_returns(rewards, targets, config.discount, config.td_lambda)
        values = self.agent.critic.value(states[:, :-1].detach(), self.condition.detach())
        return Returns(rewards, returns, values)

    def rewards(self, imagined: States, dreamt_expert: bool = False) -> Tensor:
        """(B, H - 1): Eq. 1 or its like, for the state that each action arrives in."""
        if judge := self.agent.judge:
            origin = self.stage.latents(self.batch["origin"], self.noise)
            fixed = {name: weight.detach() for name, weight in judge.named_parameters()}
            inputs = origin, imagined.z[:, 1:].flatten(2), self.batch["sentence"]
            rewards: Tensor = functional_call(judge, fixed, inputs)
            return rewards
        assert self.stage.reward
        expert = self.observed.between(self.context)
        if dreamt_expert:
            expert = self.under(self.batch[ACTION][:, self.context :])
        return self.stage.reward(imagined.between(1), expert.between(1))

    @torch.no_grad()
    def under(self, actions: Tensor) -> States:
        """What the model imagines under these actions (B, H - 1, A)."""
        return replay(self.dynamics, self.observed, self.context, actions, self.noise).states

    @property
    def _taken(self) -> Tensor:
        return torch.cat([self.before, self.rollout.actions], dim=1)

    def _features(self, states: States, actions: Tensor, detached: bool = False) -> Tensor:
        seen = self.agent.jittered(self.agent.see(states, actions), self.noise)
        return self.agent.features(seen.detach() if detached else seen, self.projected)[0]

    def _choose(self, state: States, taken: Tensor, _: int) -> Choice:
        scored = "log_probabilities" in self.needs  # whose gradient must not pass through states
        with torch.set_grad_enabled(torch.is_grad_enabled() and bool(self.needs & WITH_GRADIENTS)):
            features = self._features(state, taken, scored or self.config.detach_states)
            chunks, used = self.head.sample(features, self.noise), self.config.imagined_execute
            log_probs = (
                self.head.log_prob(features, chunks.detach())[:, 0, :used] if scored else None
            )
        actions = (chunks if "dynamics_gradients" in self.needs else chunks.detach())[:, 0, :used]
        actions = actions.clamp(-1, 1)
        rounds = self.config.sign_binary_actions
        return Choice(self.agent.round_switches(actions) if rounds else actions, log_probs)
