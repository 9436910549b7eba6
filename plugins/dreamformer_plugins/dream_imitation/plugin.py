from pathlib import Path

from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.dream_imitation.config import (
    ActionPriorConfig,
    ActorCriticConfig,
    CosineRewardConfig,
    DreamImitationRewardConfig,
    ImaginedCloningConfig,
    L2RewardConfig,
    ReturnConfig,
    ScoreFunctionConfig,
)


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("actor-critic", ActorCriticConfig, f"{__package__}.actor_critic:ActorCritic"),
        Part(
            "dream-imitation", DreamImitationRewardConfig, f"{__package__}.reward:IntrinsicReward"
        ),
        Part("cosine", CosineRewardConfig, f"{__package__}.reward:CosineReward"),
        Part("l2", L2RewardConfig, f"{__package__}.reward:L2Reward"),
        Part("return", ReturnConfig, f"{__package__}.objectives:Return"),
        Part("score-function", ScoreFunctionConfig, f"{__package__}.objectives:ScoreFunction"),
        Part(
            "imagined-cloning", ImaginedCloningConfig, f"{__package__}.objectives:ImaginedCloning"
        ),
        Part("action-prior", ActionPriorConfig, f"{__package__}.objectives:ActionPrior"),
    ]


@hookimpl
def dreamformer_recipes() -> list[Path]:
    return sorted(Path(__file__).with_name("recipes").glob("*.toml"))
