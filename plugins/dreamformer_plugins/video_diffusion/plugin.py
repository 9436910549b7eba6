from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.video_diffusion.config import VideoDiffusionConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("video-diffusion", VideoDiffusionConfig, f"{__package__}.decoder:VideoDiffusion")]
