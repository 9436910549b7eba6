"""What the actor can learn from its imagined rollouts."""

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.objective import Experience, Objective
from dreamformer.nn.masks import masked_mean
from dreamformer_schemas.agent_parts import ObjectiveConfig


class ImaginedObjective(Objective):
    def __init__(self, config: ObjectiveConfig) -> None:
        self.config = config


class Return(ImaginedObjective):
    def __call__(self, experience: Experience) -> Losses:
        # A mean over time, as Eq. 9 has the KL and contrastive terms inside its sum.
        mean = experience.returns.returns.mean()
        return Losses(-mean, {"return": mean})


class ScoreFunction(ImaginedObjective):
    def __call__(self, experience: Experience) -> Losses:
        scored, log_probs = experience.returns, experience.rollout.log_probs
        assert log_probs is not None
        advantages = (scored.returns - scored.values).detach()
        return Losses(-(log_probs * advantages).mean(), {"return": scored.returns.mean()})


class ImaginedCloning(ImaginedObjective):
    def __call__(self, experience: Experience) -> Losses:
        ours = experience.head.sample(experience.imagined_features, experience.noise)
        expert = experience.demonstrated
        error = masked_mean((ours - expert.chunks).square().flatten(1, 2), expert.mask.flatten(1))
        return Losses(error, {"imagined_cloning": error})


class ActionPrior(ImaginedObjective):
    def __call__(self, experience: Experience) -> Losses:
        mean, deviation = experience.usual_actions.split(1, dim=1)
        distance = ((experience.rollout.actions - mean) / deviation).square().sum(-1).mean()
        return Losses(distance, {"action_prior": distance})
