from dreamformer.registry import Part, hookimpl
from dreamformer_schemas.parts import LoggerConfig


class TensorBoardConfig(LoggerConfig):
    """Writes event files into the run, for `tensorboard --logdir`. It sends nothing anywhere."""


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("tensorboard", TensorBoardConfig, f"{__package__}.logger:TensorBoard")]
