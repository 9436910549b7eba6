"""What `dreamformer doctor` finds."""

from dreamformer_schemas.base import Schema


class Check(Schema):
    kind: str
    """plugin, device, precision, model, language, simulator or renderer."""
    name: str
    ok: bool
    detail: str
    """What was found; if it does not work, the cause and the remedy."""


class Checkup(Schema):
    checks: tuple[Check, ...]
