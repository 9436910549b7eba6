"""What an agent has learnt, on one batch of demonstrations."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from dreamformer.data.scaling import standing_still
from dreamformer.interfaces.algorithm import Batch
from dreamformer.nn import categorical
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise
from dreamformer_plugins.dream_imitation.imagination import Imagination
from dreamformer_schemas.data import ACTION

if TYPE_CHECKING:
    from dreamformer_plugins.dream_imitation.actor_critic import ActorCritic


def diagnose(stage: "ActorCritic", batch: Batch, noise: Noise) -> dict[str, Tensor]:
    """On the windows that have a sentence, and under the proposed plan, as at inference."""
    batch = {name: values[batch["has_sentence"]] for name, values in batch.items()}
    agent, actions = stage.model, batch[ACTION]
    observed, context = stage.observe(batch, noise)
    expert = observed.between(context)
    codes, goal = agent.codes(agent.see(expert, actions)), agent.language_goal(batch["sentence"])
    summary, proposed = agent.plans.summarise(codes), agent.plans.propose(codes[:, 0], goal)
    recognised = agent.plans.recognise(summary)

    def given(plan: Tensor) -> Imagination:
        condition = torch.cat([goal, agent.plans.draw(plan, noise)], dim=-1)
        return Imagination(stage, batch, observed, context, condition, noise, frozenset())

    def action_error(plan: Tensor) -> Tensor:
        shown = given(plan).demonstrated
        errors = (agent.head.sample(shown.features, noise, greedy=True) - shown.chunks).abs()
        return masked_mean(errors.flatten(1, 2), shown.mask.flatten(1))

    imagination = given(proposed)
    recorded = actions[:, context:]
    held = standing_still(recorded[:, :1].cpu().numpy(), stage.setup.spec)
    still = recorded.new_tensor(held).expand_as(recorded)
    rollouts = {
        "reward": imagination.rollout.states,
        "reward_of_expert_actions": imagination.under(recorded),
        "reward_of_standing_still": imagination.under(still),
    }
    figures = {name: imagination.rewards(states).mean() for name, states in rollouts.items()}
    figures["action_error"] = action_error(proposed)
    if agent.plans.size:
        figures["action_error_with_recognised_plan"] = action_error(recognised)
        figures["plan_kl"] = categorical.kl(recognised, proposed).mean()
    if agent.plans.size or agent.contrastive_weight:
        pairs = agent.alignment(summary, goal)
        alike = batch["meaning"] == batch["meaning"][:, None]
        retrieved = (pairs[:, 0] @ pairs[:, 1].T).argmax(1, keepdim=True)
        figures["retrieval_accuracy"] = alike.gather(1, retrieved).float().mean()
        figures["retrieval_by_chance"] = alike.float().mean()
    return figures
