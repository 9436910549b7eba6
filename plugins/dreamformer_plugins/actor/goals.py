"""What an actor is told to do: a goal, from a sentence or a last state, and a plan to reach it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from dreamformer.interfaces.algorithm import Batch, Step
from dreamformer.interfaces.losses import Losses
from dreamformer.nn.mlp import normed_mlp
from dreamformer.nn.noise import Noise
from dreamformer_plugins.actor.config import ActorConfig
from dreamformer_plugins.actor.demonstrations import Demonstrations
from dreamformer_plugins.actor.known_tasks import KnownTasks
from dreamformer_plugins.actor.plans import Alignment, PlanModel, contrastive_loss
from dreamformer_schemas.data import Subset


class Goals(nn.Module):
    """The base of an agent's networks. A condition (B, `condition_size`) is a goal and a plan."""

    def __init__(
        self,
        config: ActorConfig,
        state_code: nn.Module,
        language: int,
        plan_model: Callable[[Any], PlanModel],
    ) -> None:
        """`state_code` reduces what the agent sees to codes (B, T, config.state_code)."""
        super().__init__()
        self.kl_weight, self.contrastive_weight = config.plan.kl_weight, config.contrastive_weight
        self.anchor_weight = config.anchor_weight
        hidden = [config.goal_encoder.width] * config.goal_encoder.depth
        self.state_code = state_code
        self.visual_goal = normed_mlp(config.state_code, *hidden, config.goal_size)
        self.language_goal = normed_mlp(language, *hidden, config.goal_size)
        self.plans = plan_model(config)
        self.alignment = Alignment(config)
        self.known_tasks = KnownTasks(language) if config.anchor_weight else None
        self.condition_size = config.goal_size + self.plans.size

    def taught(self, demonstrations: Demonstrations, subset: Subset) -> Demonstrations:
        """The same sampler, whose tasks it now knows if they are for training."""
        if self.known_tasks and subset == "training":
            self.known_tasks.learn(demonstrations)
        return demonstrations

    def recognised(self, codes: Tensor, batch: Batch, step: Step) -> tuple[Tensor, Losses]:
        """The condition under which to learn a whole window, and the last two terms of Eq. 9."""
        spoken, told = self.language_goal(batch["sentence"]), batch["has_sentence"][:, None]
        goal = torch.where(told, spoken, self.visual_goal(codes[:, -1]))
        condition, (total, terms) = self._planned(codes, spoken, goal, batch, step)
        if self.anchor_weight:
            terms["anchor"] = ((spoken - batch["anchor"]).square() * told).mean()
            total = total + self.anchor_weight * terms["anchor"]
        return condition, Losses(total, terms)

    def _planned(
        self, codes: Tensor, spoken: Tensor, goal: Tensor, batch: Batch, step: Step
    ) -> tuple[Tensor, Losses]:
        if not ((plans := self.plans).size or self.contrastive_weight):
            return goal, Losses(torch.zeros((), device=goal.device), {})
        summary = plans.summarise(codes)
        recognised, proposed = plans.recognise(summary), plans.propose(codes[:, 0], goal)
        condition = torch.cat([goal, plans.draw(recognised, step.noise)], dim=-1)
        pairs = step.whole("pairs", self.alignment(summary, spoken))
        aligned, scale = step.whole("aligned", batch["aligned"]), self.alignment.log_scale.exp()
        kl, contrastive = plans.kl(recognised, proposed), contrastive_loss(pairs, aligned, scale)
        total = self.kl_weight * kl + self.contrastive_weight * contrastive
        return condition, Losses(total, {"plan_kl": kl, "contrastive": contrastive})

    def proposed(self, code: Tensor, goal: Tensor, noise: Noise) -> Tensor:
        """The condition under which to act, from the present state's code (B, code) alone."""
        return torch.cat([goal, self.plans.draw(self.plans.propose(code, goal), noise)], dim=-1)

    def pairs(self, codes: Tensor, batch: Batch) -> Batch:
        """What the other shards' contrastive losses need of this one."""
        pairs = self.alignment(self.plans.summarise(codes), self.language_goal(batch["sentence"]))
        return {"pairs": pairs, "aligned": batch["aligned"]}
