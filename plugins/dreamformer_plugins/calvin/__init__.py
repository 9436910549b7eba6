"""CALVIN (Mees et al., 2022): its success rules, chains, data format and simulator."""

from typing import TYPE_CHECKING, Any

from dreamformer_plugins.calvin.tasks import tasks_done

if TYPE_CHECKING:
    from dreamformer_plugins.calvin.harness import CalvinModel

__all__ = ["CalvinModel", "tasks_done"]


def __getattr__(name: str) -> Any:
    """`CalvinModel` needs torch, which registering this plugin must not import."""
    if name != "CalvinModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dreamformer_plugins.calvin.harness import CalvinModel

    return CalvinModel
