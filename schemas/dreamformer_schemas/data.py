"""What a data set holds, and where it came from."""

from collections.abc import Sequence
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from dreamformer_schemas.base import Schema, UserError

Size = tuple[PositiveInt, PositiveInt]  # height, width
Subset = Literal["training", "validation"]

ACTION = "action"


class DataSpec(Schema):
    """The fields of one frame. Every frame also has `ACTION`, the action that follows it."""

    cameras: dict[str, Size]
    """Images: uint8 (height, width, 3)."""
    vectors: dict[str, PositiveInt] = {}
    """Robot and scene state: float32 (width,)."""
    action_size: PositiveInt
    """Actions are float32 (action_size,), in [-1, 1]."""
    binary_actions: tuple[NonNegativeInt, ...] = ()
    """The action dimensions that are only ever -1 or +1, such as a gripper's."""

    def some_cameras(self, names: Sequence[str], setting: str) -> tuple[str, ...]:
        """The cameras that `setting` names, in order; all if it names none."""
        for name in sorted(set(names) - set(self.cameras)):
            raise UserError(
                f"{setting} names the camera {name}, but the data's are: "
                f"{', '.join(self.cameras) or 'none'}. Name one of those."
            )
        return tuple(sorted(set(names or self.cameras)))


class Origin(Schema):
    """How frames were made. Sources of different origin are never mixed."""

    simulator: str | None = None
    """The benchmark that scores a policy trained on them; none for a real robot."""
    renderer: str | None = None
    actions: Literal["achieved", "commanded"] = "commanded"
    rendered_at: dict[str, Size] = {}
    """For each camera that was resized afterwards, the size at which it was rendered."""
    action_repeat: PositiveInt = 1
    """The simulator's steps from one frame to the next. A policy holds each action as long."""


class Episode(Schema):
    """Unbroken frames `start` to `stop - 1`, numbered through the whole source."""

    start: NonNegativeInt
    stop: PositiveInt
    subset: Subset = "training"
    scene: str | None = None
    """One capital letter, or none where it is unknown."""


class Label(Schema):
    """A sentence that describes frames `start` to `stop - 1` of one episode."""

    start: NonNegativeInt
    stop: PositiveInt
    text: str
    task: str | None = None


class DataIndex(Schema):
    """Everything about a data set but its frames. Episodes tile 0..frames in order."""

    spec: DataSpec
    origin: Origin
    episodes: tuple[Episode, ...]
    labels: tuple[Label, ...] = ()

    @property
    def frames(self) -> int:
        return self.episodes[-1].stop if self.episodes else 0
