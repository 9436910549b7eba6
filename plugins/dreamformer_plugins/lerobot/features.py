"""Which of a data set's features are its cameras, its action and its other fields."""

import re
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

from dreamformer.runtime.spelling import suggest
from dreamformer_plugins.lerobot.config import INFO
from dreamformer_plugins.lerobot.metadata import Feature, Metadata
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, ActionDimension, DataSpec, Size

BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")
ACTIONS = ("action", "actions")
REWARDS = ("next.reward", "reward")
# Any other observation may be a simulator's privilege, so it is a sensor only if the user says so.
SENSOR = re.compile(
    r"(observation\.)?(states?|velocity|effort)(?!.*(env|object|goal|target))(\..+)?"
)
ANNOTATION = re.compile(r"u?int\d+|string|language")
WIDEST = 4096


class Features:
    """`columns` are those that the tables have. Each dictionary here is by the feature's key."""

    def __init__(self, metadata: Metadata, columns: Sequence[str], action: Sequence[str]) -> None:
        self.declared, self.where = metadata.info.features, metadata.root / INFO
        self.videos: list[str] = []
        self.images: list[str] = []
        self.widths: dict[str, int] = {}
        self.left_out: dict[str, str] = {}  # with the reason
        for key, feature in sorted(self.declared.items()):
            if key not in BOOKKEEPING:
                self._sort(key, feature, key in columns, wanted=key in (*action, *ACTIONS))
        self.action = tuple(action) or tuple(key for key in ACTIONS if key in self.widths)[:1]
        for key in self.action or (ACTION,):
            if key not in self.widths:
                raise UserError(
                    f"{metadata.root} has no column of numbers named {key}. Name the action's "
                    f"columns with `data import --action-field`. {suggest(key, self.widths)}"
                )

    def _sort(self, key: str, feature: Feature, present: bool, wanted: bool) -> None:
        counted = "int" in feature.dtype and (wanted or key in REWARDS or "observation" in key)
        numeric = counted or "float" in feature.dtype or feature.dtype == "bool"
        if not (numeric or feature.dtype in ("video", "image")):
            if not ANNOTATION.fullmatch(feature.dtype):
                self.left_out[key] = f"its dtype, {feature.dtype!r}, is not one of LeRobot's"
        elif not numeric and _is_depth(key, feature):
            self.left_out[key] = "it is a depth map"
        elif feature.dtype == "video":
            self.videos.append(key)
        elif not present:
            self.left_out[key] = "the tables have no such column"
        elif feature.dtype == "image":
            self.images.append(key)
        elif 0 < prod(feature.shape) <= WIDEST:
            self.widths[key] = prod(feature.shape)
        else:
            self.left_out[key] = f"a vector field has 1 to {WIDEST:,} values"

    @property
    def vectors(self) -> list[str]:
        return [key for key in self.widths if key not in (*self.action, ACTION)]

    def declared_size(self, camera: str) -> Size:
        shape = self.declared[camera].shape
        if len(shape) != 3 or not all(shape):
            raise UserError(f"{self.where} gives {camera} the shape {list(shape)}. Mend it.")
        return (shape[1], shape[2]) if shape[0] <= 4 < shape[2] else (shape[0], shape[1])

    def spec(self, cameras: dict[str, Size]) -> DataSpec:
        """LeRobot does not record the kinds of action, so those here stand in for them."""
        names = [name for key in self.action for name in self._names(key)]
        rewards = [key for key in REWARDS if key in self.vectors and self.widths[key] == 1]
        return DataSpec(
            cameras={field_name(key): size for key, size in cameras.items()},
            vectors={field_name(key): self.widths[key] for key in self.vectors},
            action_size=len(names),
            actions=tuple(ActionDimension(kind="increment", name=name) for name in names),
            sensors=tuple(field_name(key) for key in self.vectors if SENSOR.fullmatch(key)),
            reward=rewards[0] if rewards else None,
        )

    def _names(self, key: str) -> list[str]:
        names = list(_flattened(self.declared[key].names))
        if len(names) == self.widths[key]:
            return names
        return [key if len(self.action) > 1 else ""] * self.widths[key]


def field_name(key: str) -> str:
    """The key itself, but for characters that a store's file name cannot have."""
    return re.sub(r"(?a)[^\w.-]", lambda m: "_" if m[0].isascii() else f"u{ord(m[0]):x}", key)


def _flattened(names: Any) -> Iterator[str]:
    """Names come as a list, or as lists under headings such as `motors`."""
    if isinstance(names, str):
        yield names
    elif isinstance(names, list | dict):
        for each in names.values() if isinstance(names, dict) else names:
            yield from _flattened(each)


def _is_depth(key: str, feature: Feature) -> bool:
    tables = [value for value in (feature.model_extra or {}).values() if isinstance(value, dict)]
    said = any(table.get("video.is_depth_map") or table.get("is_depth_map") for table in tables)
    return said or ("depth" in key.lower() and 3 not in feature.shape)
