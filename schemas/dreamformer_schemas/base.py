"""What every schema shares."""

from pydantic import BaseModel, ConfigDict


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class Schema(BaseModel):
    """Frozen, and strict about unknown keys. A field's docstring is its description."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
