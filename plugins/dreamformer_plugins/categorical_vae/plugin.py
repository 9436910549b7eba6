from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.categorical_vae.config import AutoencoderConfig, CategoricalVAEConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("categorical-vae", CategoricalVAEConfig, f"{__package__}.vae:CategoricalVAE"),
        Part("autoencoder", AutoencoderConfig, f"{__package__}.autoencoder:Autoencoder"),
    ]
