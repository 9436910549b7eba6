from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.gpt.config import ContinuousGPTConfig, GPTConfig
from dreamformer_schemas.cost import RolloutDesign


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("gpt", GPTConfig, f"{__package__}.dynamics:GPT"),
        Part("continuous-gpt", ContinuousGPTConfig, f"{__package__}.continuous:ContinuousGPT"),
    ]


@hookimpl
def dreamformer_designs() -> list[RolloutDesign]:
    """The models that Table IV compares this one with."""
    return [
        RolloutDesign(
            method="DINO-WM",
            tokenizer="ViT patches (DINOv2)",
            tokens_per_frame=196,
            passes_per_frame=1,
            window=3,
        ),
        RolloutDesign(
            method="CompACT",
            tokenizer="DINOv3 + resampler + FSQ",
            tokens_per_frame=8,
            passes_per_frame=4,
            window=4,
            queries_per_token=4,
        ),
        RolloutDesign(method="IRIS", tokenizer="VQ-VAE", tokens_per_frame=16, passes_per_frame=16),
    ]
