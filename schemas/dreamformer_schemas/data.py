"""What a data set holds, and where it came from."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from dreamformer_schemas.base import Schema, UserError

Size = tuple[PositiveInt, PositiveInt]  # height, width
Subset = Literal["training", "validation"]

ACTION = "action"


ActionKind = Literal["increment", "absolute", "switch"]


class ActionDimension(Schema):
    """One number of an action, in the robot's own units."""

    kind: ActionKind
    """An increment or a velocity, an absolute target, or a switch between two values."""
    name: str = ""
    limits: tuple[float, float] | None = None
    """A switch's two values. Of another kind, the range that it is known to keep to; a run
    otherwise takes the range from its training data."""
    follows: tuple[str, NonNegativeInt] | None = None
    """Of an absolute target: the vector field, and its entry, that reads what the target moves."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.kind == "switch" and not self.limits:
            raise ValueError("a switch needs its two values as its limits")
        if self.limits and self.limits[0] >= self.limits[1]:
            raise ValueError("limits are [lower, higher], and must differ")
        if self.follows and self.kind != "absolute":
            raise ValueError("only an absolute target follows a reading")
        return self


class DataSpec(Schema):
    """The fields of one frame. Every frame also has `ACTION`, the action that follows it."""

    cameras: dict[str, Size]
    """Images: uint8 (height, width, 3)."""
    vectors: dict[str, PositiveInt] = {}
    """Robot and scene state: float32 (width,)."""
    action_size: PositiveInt
    """Actions are float32 (action_size,)."""
    binary_actions: tuple[NonNegativeInt, ...] = ()
    """The dimensions that are switches. Where `actions` is given, this follows from it."""
    actions: tuple[ActionDimension, ...] = ()
    """Each dimension. Without them, actions are increments in [-1, 1] and switches of -1 or +1."""
    sensors: tuple[str, ...] | None = None
    """The vector fields that the robot senses for itself; no other reaches a policy. If this is
    not stated, a policy gets only the fields that its recipe names."""
    reward: str | None = None
    """The vector field, of width 1, that holds the reward for each frame's action."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.actions:
            if len(self.actions) != self.action_size:
                raise ValueError(f"actions describes {len(self.actions)} of {self.action_size}")
            switches = tuple(i for i, each in enumerate(self.actions) if each.kind == "switch")
            if self.binary_actions not in ((), switches):
                raise ValueError("binary_actions and actions name different switches")
            vars(self)["binary_actions"] = switches
        read = [(name, 0) for name in (*(self.sensors or ()), self.reward) if name]
        for name, entry in [*read, *(each.follows for each in self.actions if each.follows)]:
            if entry >= self.vectors.get(name, 0):
                raise ValueError(f"there is no vector field {name} with an entry {entry}")
        if self.reward in (self.sensors or ()):
            raise ValueError("the reward cannot be a sensor")
        return self

    @property
    def dimensions(self) -> tuple[ActionDimension, ...]:
        """`actions`, or what their absence stands for."""
        return self.actions or tuple(
            ActionDimension(
                kind="switch" if i in self.binary_actions else "increment", limits=(-1, 1)
            )
            for i in range(self.action_size)
        )

    @property
    def action_names(self) -> tuple[str, ...]:
        """A different one for each dimension: its own, or else its number."""
        names = [each.name for each in self.dimensions]
        return tuple(n if n and names.count(n) == 1 else f"{n}[{i}]" for i, n in enumerate(names))

    def changed(self, **fields: Any) -> "DataSpec":
        """A checked copy."""
        derived = {"binary_actions": ()} if fields.get("actions") else {}
        return DataSpec(**dict(self) | derived | fields)

    def essence(self) -> "DataSpec":
        """Without what only describes the frames. Data sets are identified and compared by it."""
        bare = self.model_copy(update={"actions": (), "sensors": None})
        unnamed = tuple(each.model_copy(update={"name": ""}) for each in self.dimensions)
        return bare if unnamed == bare.dimensions else bare.model_copy(update={"actions": unnamed})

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


class Label(Schema):
    """A sentence that describes frames `start` to `stop - 1` of one episode."""

    start: NonNegativeInt
    stop: PositiveInt
    text: str
    task: str | None = None


class Episode(Schema):
    """Unbroken frames `start` to `stop - 1`, numbered through the whole source."""

    start: NonNegativeInt
    stop: PositiveInt
    subset: Subset | Literal["unused"] = "training"
    """A run calls validation frames unused where it also trains on them. No store does."""
    scene: str | None = None
    """One capital letter, or none where it is unknown."""
    attempt: bool = False
    """Whether it is a trained policy's own, and so took interaction with a simulator."""
    failures: tuple[Label, ...] = ()
    """The instructions of an attempt that were not carried out. They count from its own start."""


class DataIndex(Schema):
    """Everything about a data set but its frames. Episodes tile 0..frames in order."""

    spec: DataSpec
    origin: Origin
    episodes: tuple[Episode, ...]
    labels: tuple[Label, ...] = ()

    @property
    def frames(self) -> int:
        return self.episodes[-1].stop if self.episodes else 0
