from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.world_model.config import WorldModelLearningConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    target = f"{__package__}.learning:WorldModelLearning"
    return [Part("end-to-end", WorldModelLearningConfig, target)]
