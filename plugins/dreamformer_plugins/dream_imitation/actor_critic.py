"""Dream Imitation: Eq. 8 and 9, by backpropagation through the frozen dynamics."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor

from dreamformer import registry
from dreamformer.data.latents import CODE
from dreamformer.interfaces.algorithm import (
    MAIN,
    AgentAlgorithm,
    AgentSetup,
    Batch,
    Phase,
    Sampler,
    Step,
)
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.reward import Reward
from dreamformer.interfaces.sequence_model import Act, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise
from dreamformer_plugins.actor.demonstrations import Demonstrations
from dreamformer_plugins.actor.objectives import WeightedSum
from dreamformer_plugins.actor.policy import ActorPolicy
from dreamformer_plugins.dream_imitation.agent import Agent
from dreamformer_plugins.dream_imitation.config import ActorCriticConfig
from dreamformer_plugins.dream_imitation.diagnostics import diagnose
from dreamformer_plugins.dream_imitation.imagination import Imagination
from dreamformer_plugins.dream_imitation.inference import in_dreams, policy_of
from dreamformer_schemas.data import ACTION, Subset

REWARD = "reward"  # the phase that fits a learnt one


class ActorCritic(AgentAlgorithm):
    model: Agent
    setup: AgentSetup

    def __init__(self, config: ActorCriticConfig, setup: AgentSetup) -> None:
        super().__init__()
        self.config, self.setup = config, setup
        state = setup.recipe.state(setup.spec)
        self.model = Agent(config, setup)
        self.target = deepcopy(self.model.critic).requires_grad_(False)
        self.reward: Reward | None = None
        if setup.recipe.reward.learnt:  # in the model, whose planners need it at inference
            self.model.judge = registry.build(
                setup.recipe.reward, state.z, setup.recipe.language.width
            )
        else:
            self.reward = registry.build(setup.recipe.reward)
        self.objective = WeightedSum(config.terms())
        self.warm_objective = WeightedSum(each for each in config.terms() if not each.needs)

    def forward(self, batch: Batch, step: Step) -> Losses:
        agent, noise = self.model, step.noise
        if agent.judge and step.phase == REWARD:
            return agent.judge.losses(self.latents(batch[CODE], noise), batch, noise)
        objective = self.objective if step.done >= self.config.warm_start else self.warm_objective
        observed, context = self.observe(batch, noise, bool(objective.needs) or agent.needs_history)
        codes = agent.codes(agent.see(observed.between(context), batch[ACTION]))
        condition, goals = agent.recognised(codes, batch, step)
        imagination = Imagination(self, batch, observed, context, condition, noise, objective.needs)
        actor = objective(imagination)
        total, terms = goals.total + actor.total, goals.terms | actor.terms  # Eq. 9
        if "returns" in objective.needs:
            scored = imagination.returns
            critic = (scored.values - scored.returns.detach()).square().mean() / 2  # Eq. 8
            total, terms = (
                total + critic,
                terms | {"reward": scored.rewards.mean(), "critic": critic},
            )
        return Losses(total, terms)

    @torch.no_grad()
    def observe(self, batch: Batch, noise: Noise, with_h: bool = True) -> tuple[States, int]:
        """The expert's states, and how many of them are context."""
        world_model, code = self.setup.world_model, batch[CODE]
        context = code.shape[1] - self.config.horizon
        # Padding repeats the last state, so it repeats that frame's draw as well.
        frames = torch.arange(code.shape[1], device=code.device)
        source = frames.minimum(context + batch["length"][:, None] - 1)
        rows = torch.arange(len(code), device=code.device)[:, None]
        z = world_model.tokenizer.sample(code, noise).z[rows, source]
        if not with_h:
            return States(z[:, :, 0, :0], z), context
        return world_model.dynamics.observe(Latent(code, z), batch[ACTION]), context

    def latents(self, code: Tensor, noise: Noise) -> Tensor:
        return self.setup.world_model.tokenizer.sample(code, noise).z.flatten(2)

    def phases(self) -> Sequence[Phase]:
        if not (judge := self.model.judge):
            return super().phases()
        fitting = Phase(0, partial(judge.sampler, language=self.setup.language), name=REWARD)
        return [fitting, Phase(self.config.reward_first, self.sampler, name=MAIN)]

    def share(self, batch: Batch, step: Step) -> Batch:
        if step.phase == REWARD:
            return {}
        agent = self.model
        observed, context = self.observe(batch, step.noise)
        return agent.pairs(agent.codes(agent.see(observed.between(context), batch[ACTION])), batch)

    def kind_of_update(self, step: Step) -> tuple[str, bool]:
        return step.phase, step.done >= self.config.warm_start

    def after_update(self, updates: int) -> None:
        if updates % self.config.target_interval == 0:
            pairs = zip(self.target.parameters(), self.model.critic.parameters(), strict=True)
            for target, source in pairs:
                target.lerp_(source.detach(), self.config.target_rate)

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        config, fused = self.config, self.config.fused_optimizer
        rest = [p for name, p in self.model.named_parameters() if not name.startswith("critic.")]
        critic = self.model.critic.parameters()
        return {
            "actor": torch.optim.AdamW(
                rest,
                config.actor_learning_rate,
                weight_decay=config.actor_weight_decay,
                fused=fused,
            ),
            "critic": torch.optim.AdamW(critic, config.critic_learning_rate, eps=1e-5, fused=fused),
        }

    def sampler(self, data: DataSource, subset: Subset) -> Sampler:
        context = self.config.context, self.config.short_context_share
        demonstrations = Demonstrations(
            self.config,
            data,
            subset,
            self.setup.language,
            [CODE],
            *context,
            origins=self.setup.recipe.reward.learnt,
        )
        return self.model.taught(demonstrations, subset)

    def diagnose(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        return diagnose(self, batch, step.noise)

    def policy(self) -> ActorPolicy:
        return policy_of(self.model, self.setup, self.config)

    def actor(self, sentences: Sequence[str], noise: Noise) -> Act:
        return in_dreams(self.model, self.policy(), sentences, noise)
