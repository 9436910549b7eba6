from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.keypoints.config import KeypointsConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("keypoints", KeypointsConfig, f"{__package__}.tokenizer:Keypoints")]
