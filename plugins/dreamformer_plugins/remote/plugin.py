from dreamformer.registry import Part, hookimpl
from dreamformer_plugins.remote.config import PythonConfig, WebSocketConfig


@hookimpl
def dreamformer_parts() -> list[Part]:
    return [
        Part("python", PythonConfig, f"{__package__}.objects:PythonConnector"),
        Part("websocket", WebSocketConfig, f"{__package__}.servers:WebSocketConnector"),
    ]
