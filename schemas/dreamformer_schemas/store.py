"""The JSON files of a frame store, and what `data info` says about a data set."""

import re
from bisect import bisect_right
from typing import Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from dreamformer_schemas.base import Schema
from dreamformer_schemas.data import ACTION, DataIndex, DataSpec, Label, Origin, Subset

UNREADABLE = "unreadable"  # the kind of fault that spoils a whole episode
WRONG_ACTIONS = "actions"  # the kind of fault that --trust-actions excuses


def check_field_names(spec: DataSpec) -> None:
    """Each field becomes a file of its name."""
    names = [*spec.cameras, *spec.vectors, ACTION]
    folded = [name.lower() for name in names]
    for name in names:
        if not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
            raise ValueError(f"the field name {name!r} may hold only letters, digits and _ . -")
        if folded.count(name.lower()) > 1:
            raise ValueError(f"two fields are named {name!r}")


class Finding(Schema):
    """Something that is wrong with a data set."""

    severity: Literal["fault", "warning"]
    """A fault would break training."""
    kind: str
    message: str
    episode: int | None = None
    """Set where leaving out this one episode avoids it."""
    field: str | None = None
    """Set where leaving out this one field avoids it."""


class StorePlan(Schema):
    """`plan.json`, written first: what a writer set out to make."""

    version: int = 2
    spec: DataSpec
    origin: Origin
    frame_rate: PositiveFloat = 30
    """Frames a second."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    """Whatever else decides the content. Only equal settings may continue a store."""


class EpisodeRecord(Schema):
    """`episode.json`, beside one episode's frames. Its labels count from its own start."""

    version: int = 2
    frames: PositiveInt
    subset: Subset
    scene: str | None
    labels: tuple[Label, ...]
    attempt: bool = False
    failures: tuple[Label, ...] = ()
    checksums: dict[str, str]
    """The SHA-256 of each field's file."""
    warnings: tuple[Finding, ...] = ()


class StoreManifest(Schema):
    """`store.json`, written last: a folder without it is not a store."""

    version: int = 2
    fingerprint: str
    frame_rate: PositiveFloat
    index: DataIndex
    checksums: tuple[dict[str, str], ...]
    """For each episode, the SHA-256 of each field's file."""
    warnings: tuple[Finding, ...] = ()
    """What was wrong with the data that it was imported from. Not part of the fingerprint."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_field_names(self.index.spec)
        starts = [episode.start for episode in self.index.episodes]
        stops = [episode.stop for episode in self.index.episodes]
        if starts != [0, *stops[:-1]] or any(a >= b for a, b in zip(starts, stops, strict=True)):
            raise ValueError("the episodes do not follow one another from frame 0")
        if len(self.checksums) != len(starts):
            raise ValueError("the checksums do not match the episodes")
        for label in self.index.labels:
            if not label.start < label.stop <= stops[bisect_right(starts, label.start) - 1]:
                raise ValueError(f"the label at frame {label.start} is not within one episode")
        return self


class SubsetInfo(Schema):
    """The figures of the training or of the validation frames."""

    episodes: int
    frames: int
    hours: float
    scenes: dict[str, int]
    """Frames in each scene, or under `unknown`."""
    labels: int
    sentences: int
    labelled_share: float
    """The share of frames that at least one label covers."""
    tasks: dict[str, int]
    """Labels for each task."""


class DataInfo(Schema):
    """The result of `data info`."""

    version: int = 1
    path: str
    ok: bool
    """Whether no fault was found."""
    frames_checked: bool
    """Whether every frame was read."""
    fingerprint: str | None
    """None if there is a fault."""
    spec: DataSpec
    origin: Origin
    frame_rate: float
    frames: int
    hours: float
    split: str | None
    """The split that all the training frames together fit."""
    subsets: dict[Subset, SubsetInfo]
    findings: tuple[Finding, ...]
