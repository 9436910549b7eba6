from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.world_model.config import StagedLearningConfig, WorldModelLearningConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("end-to-end", WorldModelLearningConfig, f"{__package__}.learning:WorldModelLearning"),
        Part("staged", StagedLearningConfig, f"{__package__}.staged:StagedLearning"),
    ]
