from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.desk.config import DeskConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [Part("desk", DeskConfig, f"{__package__}.benchmark:Desk")]
