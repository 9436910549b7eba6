"""Inference (section IV-E): the agent acts on a sliding window of real observations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import torch
from torch import Tensor

from dreamformer.interfaces.algorithm import AgentSetup
from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer.interfaces.sequence_model import Act, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import JoinedNoise, Noise
from dreamformer.serving.observations import as_views
from dreamformer_plugins.dream_imitation.agent import Agent
from dreamformer_plugins.dream_imitation.config import ActorCriticConfig
from dreamformer_schemas.base import UserError


@dataclass(frozen=True)
class Past:
    """One real step, without batch or time axes."""

    code: Tensor
    z: Tensor
    action: Tensor


@dataclass(frozen=True)
class Carry:
    noise: Noise
    history: tuple[Past, ...] = ()
    goal: Tensor | None = None  # (1, goal)
    projected: Tensor | None = None  # the goal and the plan, as the actor takes them
    steps: int = 0  # under this instruction


class AgentPolicy(Policy[Carry]):
    """Acts on the posterior z; Fig. 2(b) shows the prior, which cannot see the current frame.

    The window is computed again at every step. A sliding key-value cache would not be the same,
    since its keys above the first layer remember frames that have left the window.
    """

    def __init__(self, config: ActorCriticConfig, agent: Agent, setup: AgentSetup) -> None:
        self.config, self.agent, self.setup = config, agent, setup
        self.fields = setup.recipe.tokenizer.fields(setup.spec)
        self.keeps_history = config.inference.keep_history
        self.device = agent.binary.device

    def start(self, seed: int) -> Carry:
        return Carry(Noise(seed))

    @torch.inference_mode()
    def instruct(self, goal: Goal, carry: Carry) -> Carry:
        sentence = self.setup.language.embed([goal.text]).to(self.device)
        history = carry.history if self.keeps_history else ()
        return Carry(carry.noise, history, self.agent.language_goal(sentence))

    def act(self, observation: Observation, carry: Carry) -> tuple[Action, Carry]:
        return self.act_batch([observation], [carry])[0]

    @torch.inference_mode()
    def act_batch(
        self, observations: Sequence[Observation], carries: Sequence[Carry]
    ) -> list[tuple[Action, Carry]]:
        tokenizer, context = self.setup.world_model.tokenizer, self.config.context
        noise = JoinedNoise([carry.noise for carry in carries], self.device)
        views = as_views(observations, self.fields, self.setup.spec, self.device)
        now = tokenizer.sample(tokenizer.encode(views), noise)
        states = self._states(now, carries)
        plans = [self._plan(state, carry) for state, carry in zip(states, carries, strict=True)]
        actions = self._choose(states, torch.cat(plans), noise)[:, 0]
        following = []
        for row, (carry, plan) in enumerate(zip(carries, plans, strict=True)):
            history = (*carry.history, Past(now.code[row, 0], now.z[row, 0], actions[row]))
            history = history[-context:] if context else ()
            following.append(replace(carry, history=history, projected=plan, steps=carry.steps + 1))
        return list(zip(actions.cpu().numpy().copy(), following, strict=True))

    def in_dreams(self, sentences: Sequence[str], noise: Noise) -> Act:
        agent, plans = self.agent, []
        goals = agent.language_goal(self.setup.language.embed(sentences).to(self.device))

        def act(state: States, step: int) -> Tensor:
            seen = agent.see(state)
            if step % self.config.inference.replan_every == 0:
                plans.append(agent.proposed(agent.state_code(seen[:, 0]), goals, noise))
            return self._choose(seen, agent.actor.project(plans[-1]), noise)

        return act

    def _choose(self, states: Tensor, projected: Tensor, noise: Noise) -> Tensor:
        settings = self.config.inference
        actions = self.agent.act(states, projected, noise if settings.sample_actions else None)
        return self.agent.round_binary(actions, noise if settings.draw_binary_actions else None)

    def _states(self, now: Latent, carries: Sequence[Carry]) -> Tensor:
        """(B, 1, state). Rows whose histories are equally long share a pass."""
        if not self.agent.needs_history:
            return now.z.flatten(2)[..., : self.agent.width]
        lengths = [len(carry.history) for carry in carries]
        states: dict[int, Tensor] = {}
        order = sorted(range(len(carries)), key=lengths.__getitem__)
        for length, group in groupby(order, key=lengths.__getitem__):
            rows = list(group)
            still = now.z.new_zeros(self.setup.spec.action_size)  # follows the frame, so is unused
            windows = [
                (*carries[r].history, Past(now.code[r, 0], now.z[r, 0], still)) for r in rows
            ]
            code, z, actions = (
                torch.stack([torch.stack([getattr(step, name) for step in w]) for w in windows])
                for name in ("code", "z", "action")
            )
            observed = self.setup.world_model.dynamics.observe(Latent(code, z), actions[:, :-1])
            states |= zip(rows, self.agent.see(observed.between(length)), strict=True)
        return torch.stack([states[row] for row in range(len(carries))])

    def _plan(self, state: Tensor, carry: Carry) -> Tensor:
        if carry.goal is None:
            raise UserError("The policy has no instruction. Call `instruct` before `act`.")
        if carry.projected is not None and carry.steps % self.config.inference.replan_every:
            return carry.projected
        agent, noise = self.agent, JoinedNoise([carry.noise], self.device)
        return agent.actor.project(agent.proposed(agent.state_code(state), carry.goal, noise))
