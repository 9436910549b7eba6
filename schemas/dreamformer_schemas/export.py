"""A run as it is given to others."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from dreamformer_schemas.base import Schema
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.run import NamedRecipe, StageName
from dreamformer_schemas.scaling import Scaling

# No part of it begins with a dot, so it cannot lead out of the folder.
_STEM = r"([^./\\][^/\\]*/)*[^./\\][^/\\]*"
# A clip's .bin is a raw array. A model's would be a pickle.
FileName = Annotated[
    str, Field(pattern=rf"^({_STEM}\.(safetensors|json|toml|txt|model)|clips/{_STEM}\.bin)$")
]


class ExportConfig(Schema):
    """`config.json`, written last."""

    version: int = 1
    library_name: Literal["dreamformer"] = "dreamformer"
    recipes: dict[StageName, NamedRecipe]
    """The recipe that each stage began from."""
    spec: DataSpec
    """With the next three, a summary for other programs. DreamFormer reads each `stage.json`."""
    scaling: Scaling | None
    action_repeat: int
    language_model: tuple[str, ...]
    simulator_settings: dict[str, JsonValue] = {}
    """Those of the run that might name code. They apply only if the user gives them with --set."""
    files: dict[FileName, str] = Field(max_length=10_000)
    """The SHA-256 of each file that is loaded."""


class ExportSummary(Schema):
    """What `export --json` prints."""

    folder: str
    stages: tuple[StageName, ...]
    clips: int
    scores: int
    """How many evaluations of these weights the card gives."""
    bytes: int
