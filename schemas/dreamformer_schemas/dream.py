"""What `dream` prints. Errors are PSNRs in dB."""

from dreamformer_schemas.base import Schema
from dreamformer_schemas.results import Interval


class DreamError(Schema):
    """Over all the predicted frames of the first dream."""

    dream: float
    last_frame: float
    """Of repeating the last frame of the context."""


class Curve(Schema):
    """One value for each step ahead, from the first."""

    overall: list[float]
    moving: list[float | None]
    """On the pixels that differ from the context's last frame; none if there are none."""


class ErrorsAhead(Schema):
    dreams: list[Curve]
    """One for each typed sentence, or else one."""
    last_frame: Curve
    shuffled: Curve | None = None
    """The first dream, with another clip's recorded actions and label in place of each clip's."""
    gain: list[Interval | None] | None = None
    """A 95% interval of its lead over that, on the pixels that move; none with few clips."""


class DreamResult(Schema):
    picture: str
    video: str
    held_out: bool
    clips: int
    psnr: dict[str, DreamError]
    ahead: dict[str, ErrorsAhead]
    """For each camera."""


class ViewFidelity(Schema):
    """PSNR in dB, over the frames that follow a clip's context."""

    reconstruction: float
    dream: float
    other_actions: float
    """Of a dream under another clip's actions. If it is as good, the model ignores actions."""
    last_frame: float
    """Of repeating the last frame of the context."""


class Fidelity(Schema):
    context: int
    horizon: int
    views: dict[str, ViewFidelity]
    """For each camera; none if the tokenizer has no decoder."""
