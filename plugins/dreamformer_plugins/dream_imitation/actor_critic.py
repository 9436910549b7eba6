"""Dream Imitation: Eq. 8 and 9, by backpropagation through the frozen dynamics."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor

from dreamformer import registry
from dreamformer.data.latents import CODE
from dreamformer.interfaces.algorithm import AgentAlgorithm, AgentSetup, Batch, Sampler, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.reward import Reward
from dreamformer.interfaces.sequence_model import Act, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise
from dreamformer_plugins.dream_imitation.agent import Agent
from dreamformer_plugins.dream_imitation.cloning import clone, clone_in_dreams
from dreamformer_plugins.dream_imitation.config import ActorCriticConfig
from dreamformer_plugins.dream_imitation.demonstrations import Demonstrations
from dreamformer_plugins.dream_imitation.diagnostics import diagnose
from dreamformer_plugins.dream_imitation.policy import AgentPolicy
from dreamformer_plugins.dream_imitation.reward import lambda_returns
from dreamformer_schemas.data import ACTION, Subset


class ActorCritic(AgentAlgorithm):
    model: Agent
    setup: AgentSetup

    def __init__(self, config: ActorCriticConfig, setup: AgentSetup) -> None:
        super().__init__()
        self.config, self.setup = config, setup
        state = setup.recipe.state(setup.spec)
        self.model = Agent(config, state, setup.recipe.language.width, setup.spec)
        self.target = deepcopy(self.model.critic).requires_grad_(False)
        self.reward: Reward = registry.build(setup.recipe.reward)

    def forward(self, batch: Batch, step: Step) -> Losses:
        config, agent = self.config, self.model
        warm = step.done >= config.warm_start
        dreams = warm and bool(config.return_weight or config.imagined_cloning_weight)
        observed, context = self.observe(batch, step.noise, dreams or agent.needs_history)
        expert = agent.see(observed.between(context))
        condition, (total, terms) = agent.recognised(agent.state_code(expert), batch, step)
        if config.return_weight and warm:
            terms |= self.imagine(observed, context, condition, batch, step.noise)
            total = total - config.return_weight * terms["return"] + terms["critic"]  # Eq. 9, 8
        if config.cloning_weight:
            terms["cloning"] = clone(agent, expert, agent.actor.project(condition), batch)
            total = total + config.cloning_weight * terms["cloning"]
        if config.imagined_cloning_weight and warm:
            projected = agent.actor.project(condition)
            with torch.no_grad():
                imagined = agent.see(self.roll_out(observed, context, projected, step.noise))
            error = clone_in_dreams(agent, imagined, projected, batch, step.noise)
            terms["imagined_cloning"], total = error, total + config.imagined_cloning_weight * error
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

    def imagine(
        self, observed: States, context: int, condition: Tensor, batch: Batch, noise: Noise
    ) -> dict[str, Tensor]:
        config, agent = self.config, self.model
        imagined = self.roll_out(observed, context, agent.actor.project(condition), noise)
        expert = observed.between(context)
        if config.dreamt_expert:
            expert = self.replay(observed, context, batch[ACTION][:, context:], noise)
        rewards = self.reward(imagined.between(1), expert.between(1))
        states = agent.see(imagined)
        targets = self.target.value(states[:, 1:], condition)
        returns = lambda_returns(rewards, targets, config.discount, config.td_lambda)
        values = agent.critic.value(states[:, :-1].detach(), condition.detach())
        # Means over time, as Eq. 9 has the KL and contrastive terms inside its sum.
        return {
            "reward": rewards.mean(),
            "return": returns.mean(),
            "critic": (values - returns.detach()).square().mean() / 2,
        }

    def roll_out(self, observed: States, context: int, projected: Tensor, noise: Noise) -> States:
        config, agent = self.config, self.model

        def act(state: States, _: int) -> Tensor:
            action = agent.act(agent.see(state), projected, noise)
            return agent.round_binary(action) if config.sign_binary_actions else action

        dynamics = self.setup.world_model.dynamics
        return dynamics.imagine(observed, context, act, config.horizon - 1, noise)

    @torch.no_grad()
    def replay(self, observed: States, context: int, actions: Tensor, noise: Noise) -> States:
        """What the model imagines under these actions (B, H - 1, A)."""
        dynamics, steps = self.setup.world_model.dynamics, actions.shape[1]
        return dynamics.imagine(observed, context, lambda _, t: actions[:, [t]], steps, noise)

    def share(self, batch: Batch, step: Step) -> Batch:
        agent = self.model
        observed, context = self.observe(batch, step.noise)
        return agent.pairs(agent.state_code(agent.see(observed.between(context))), batch)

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
        return Demonstrations(self.config, data, subset, self.setup.language, [CODE], *context)

    def diagnose(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        return diagnose(self, batch, step.noise)

    def policy(self) -> AgentPolicy:
        return AgentPolicy(self.config, self.model, self.setup)

    def actor(self, sentences: Sequence[str], noise: Noise) -> Act:
        return self.policy().in_dreams(sentences, noise)
