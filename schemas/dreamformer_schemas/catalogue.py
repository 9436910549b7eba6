"""What `plugins` prints."""

from pydantic import JsonValue

from dreamformer_schemas.base import Schema


class Setting(Schema):
    key: str
    """As `--set` takes it."""
    takes: str
    default: JsonValue
    """None if it has none."""
    description: str
    adjustable: bool
    """Whether it may change after training has begun."""


class PartEntry(Schema):
    kind: str
    name: str
    package: str
    summary: str
    settings: list[Setting] | None = None
    """Only where one part was asked for."""


class RecipeEntry(Schema):
    name: str
    package: str
    file: str


class Catalogue(Schema):
    parts: list[PartEntry]
    recipes: list[RecipeEntry]
    broken: dict[str, str]
    """Why each entry point that did not load failed."""
    clashes: list[str]
    """The names that are offered twice, each with the packages that offer it."""
