"""DreamFormer's core, which knows no concrete model, simulator or data set.

The functions named here are imported when they are first used, so importing this needs no torch.
"""

import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dreamformer.data.sources import open_data
    from dreamformer.data.writer import new_store
    from dreamformer.evaluation.evaluate import evaluate
    from dreamformer.loading import load_policy, load_world_model
    from dreamformer.training.stages import train

__all__ = ["evaluate", "load_policy", "load_world_model", "new_store", "open_data", "train"]
_MODULES = {
    "evaluate": "evaluation.evaluate",
    "load_policy": "loading",
    "load_world_model": "loading",
    "new_store": "data.writer",
    "open_data": "data.sources",
    "train": "training.stages",
}

# The Hub's client reads this as it is imported, and fails on a wait of over 24 days.
if len(os.environ.get("HF_HUB_ETAG_TIMEOUT", "")) > 6:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "999999"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'dreamformer' has no attribute {name!r}")
        return resolve_name(f"dreamformer.{_MODULES[name]}:{name}")
