from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.actor.config import (
    CloningObjectiveConfig,
    FlowConfig,
    GaussianConfig,
    MixtureConfig,
)


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("gaussian", GaussianConfig, f"{__package__}.heads:GaussianHead"),
        Part("mixture", MixtureConfig, f"{__package__}.heads:MixtureHead"),
        Part("flow", FlowConfig, f"{__package__}.flow:FlowHead"),
        Part("cloning", CloningObjectiveConfig, f"{__package__}.objectives:CloningObjective"),
    ]
