"""The agent at inference: its states from a window of real steps, and the futures that follow."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dreamformer import registry
from dreamformer.dreaming.rollout import replay, rollout
from dreamformer.interfaces.algorithm import AgentSetup
from dreamformer.interfaces.planner import Futures, Planner
from dreamformer.interfaces.sequence_model import Act, Choice, Dynamics, Rollout, States
from dreamformer.interfaces.tokenizer import Latent, Views
from dreamformer.nn.noise import Noise
from dreamformer_plugins.actor.policy import ActorPolicy, Carry, Observer, Past
from dreamformer_plugins.dream_imitation.agent import Agent
from dreamformer_plugins.dream_imitation.config import ActorCriticConfig
from dreamformer_plugins.dream_imitation.imagination import chunk_by_chunk
from dreamformer_schemas.base import UserError


class WindowObserver(Observer):
    """Gives the posterior z; Fig. 2(b) shows the prior, which cannot see the current frame.

    The window is computed again at every step. A sliding key-value cache would not be the same,
    since its keys above the first layer remember frames that have left the window.
    """

    def __init__(self, agent: Agent, setup: AgentSetup, context: int, plans: bool) -> None:
        self.agent, self.model, self.spec = agent, setup.world_model, setup.spec
        self.frames = context if agent.needs_history or plans else 0
        self.context = context if agent.past_actions else self.frames
        self.fields = setup.recipe.tokenizer.fields(setup.spec)

    def encode(self, views: Views, noise: Noise) -> Latent:
        return self.model.tokenizer.sample(self.model.tokenizer.encode(views), noise)

    def states(self, now: Latent, histories: Sequence[tuple[Past, ...]]) -> Tensor:
        """Rows whose histories are equally long share a pass."""
        if not self.agent.needs_history:
            return self.agent.see(States(now.z[:, :, 0, :0], now.z), self.actions(histories))
        groups = defaultdict(list)
        states: dict[int, Tensor] = {}
        for row, history in enumerate(histories):
            groups[len(history)].append(row)
        for length, rows in groups.items():
            theirs = Latent(now.code[rows], now.z[rows])
            pasts = [histories[row] for row in rows]
            seen = self.agent.see(self.observe(theirs, pasts).between(length), self.actions(pasts))
            states |= zip(rows, seen, strict=True)
        return torch.stack([states[row] for row in range(len(histories))])

    def actions(self, histories: Sequence[tuple[Past, ...]]) -> Tensor:
        """(B, context, A), with zeros before a history that is shorter."""
        shape = len(histories), self.context, self.spec.action_size
        actions = torch.zeros(shape, device=self.agent.switches.device)
        for row, history in zip(actions, histories, strict=True):
            if history:
                row[-len(history) :] = torch.stack([step.action for step in history])
        return actions

    def observe(self, now: Latent, histories: Sequence[tuple[Past, ...]]) -> States:
        """The states of histories that are equally long, and of the frame after each."""
        unused = now.z.new_zeros(self.spec.action_size)
        frames = zip(histories, now.code, now.z, strict=True)
        windows = [(*history, Past(code[0], z[0], unused)) for history, code, z in frames]
        code, z, actions = (
            torch.stack([torch.stack([getattr(step, name) for step in w]) for w in windows])
            for name in ("code", "z", "action")
        )
        return self.model.dynamics.observe(Latent(code, z), actions[:, :-1])


@dataclass
class AgentFutures(Futures):
    """They follow one row's last observed state, and the judge or else the critic scores them."""

    agent: Agent
    dynamics: Dynamics
    observed: States
    before: Tensor  # (1, any, A): the actions that led to it
    carry: Carry
    noise: Noise

    def of_policy(self, count: int, steps: int) -> Rollout:
        agent, projected = self.agent, self.carry.projected
        assert projected is not None

        def choose(state: States, taken: Tensor, _: int) -> Choice:
            features, _memory = agent.features(agent.see(state, taken), projected)
            chunks = agent.head.sample(features, self.noise)
            return Choice(agent.round_switches(chunks[:, 0].clamp(-1, 1)))

        act = chunk_by_chunk(choose, self.before.expand(count, -1, -1))
        return rollout(self.dynamics, self.observed, self._last, act, steps, self.noise, count)

    def of_actions(self, actions: Tensor) -> Rollout:
        actions = self.agent.round_switches(actions)
        return replay(self.dynamics, self.observed, self._last, actions, self.noise, len(actions))

    def score(self, rollout: Rollout) -> Tensor:
        carry, states = self.carry, rollout.states.between(1)
        assert not (carry.origin is None or carry.sentence is None or carry.condition is None)
        if judge := self.agent.judge:
            rewards: Tensor = judge(carry.origin.flatten(2), states.z.flatten(2), carry.sentence)
            # An instruction is done at its best moment, whatever follows.
            return rewards.cummax(1).values.mean(1)
        taken = torch.cat([self.before.expand(len(states.z), -1, -1), rollout.actions], dim=1)
        return self.agent.critic.value(self.agent.see(states, taken), carry.condition).mean(1)

    @property
    def _last(self) -> int:
        return self.observed.z.shape[1] - 1


def policy_of(agent: Agent, setup: AgentSetup, config: ActorCriticConfig) -> ActorPolicy:
    settings = config.inference
    planner: Planner | None = registry.build(settings.planner) if settings.planner else None
    if planner and not (agent.judge or any("returns" in each.needs for each in config.terms())):
        raise UserError(
            "A planner scores its dreams with a judge or a critic, and this agent has trained "
            "neither. Train it with reward.name=judge, or with an agent.return_weight above 0."
        )
    observer = WindowObserver(agent, setup, config.context, planner is not None)

    def plan(now: Latent, carry: Carry, count: int) -> Tensor:
        assert planner
        seed = int(carry.noise.uniform((1,)) * 2**31)
        noise, observed = Noise(seed, now.z.device), observer.observe(now, [carry.history])
        before = observer.actions([carry.history])
        futures = AgentFutures(agent, setup.world_model.dynamics, observed, before, carry, noise)
        return agent.round_switches(planner.plan(futures, count, noise).clamp(-1, 1))

    return ActorPolicy(
        agent,
        observer,
        setup.language,
        settings,
        keeps_history=settings.keep_history,
        draws_switches=settings.draw_binary_actions,
        plan=plan if planner else None,
    )


def in_dreams(agent: Agent, policy: ActorPolicy, sentences: Sequence[str], noise: Noise) -> Act:
    """The policy, without any planner, following one sentence in each row of a rollout."""
    goals = agent.language_goal(policy.understand(sentences))
    plans: dict[int, Tensor] = {}  # by the step at which each was drawn

    def choose(state: States, taken: Tensor, step: int) -> Choice:
        seen = agent.see(state, taken)
        if not plans or step - max(plans) >= policy.settings.replan_every:
            plans[step] = agent.project(agent.proposed(agent.codes(seen)[:, 0], goals, noise))
        return Choice(policy.choose(agent.features(seen, plans[max(plans)])[0], {}, noise))

    return chunk_by_chunk(choose, goals.new_zeros(len(goals), 0, len(agent.switches)))
