"""What is installed, and the settings of each part."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from dreamformer.registry import Part, installed
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.catalogue import Catalogue, PartEntry, RecipeEntry, Setting
from dreamformer_schemas.recipe import Recipe

NESTED = {
    "logger": "loggers.{}",
    "head": "agent.head",
    "objective": "agent.objectives.{}",
    "planner": "agent.inference.planner",
}
BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}


def catalogue(name: str | None = None) -> Catalogue:
    """Everything; or else the parts called `name` or `kind/name`, with their settings."""
    registry = installed()
    parts = sorted(registry.parts, key=lambda offer: (offer[0].config.kind, offer[0].name))
    recipes = registry.recipes
    if name is not None:
        known = [part.name for part, _ in parts] + [path.stem for path, _ in recipes]
        parts = [(p, by) for p, by in parts if name in (p.name, f"{p.config.kind}/{p.name}")]
        recipes = [(path, package) for path, package in recipes if path.stem == name]
        if not (parts or recipes):
            raise UserError(f"There is no part or recipe {name!r}. {suggest(name, known)}")
    return Catalogue(
        parts=[_entry(part, package, name is not None) for part, package in parts],
        recipes=[RecipeEntry(name=path.stem, package=by, file=str(path)) for path, by in recipes],
        broken=registry.broken,
        clashes=registry.clashes(),
    )


def _entry(part: Part, package: str, in_full: bool) -> PartEntry:
    config, settings = part.config, None
    if in_full:
        section = NESTED.get(config.kind, config.kind).format(part.name)
        prefix = f"{section}." * (section.partition(".")[0] in Recipe.model_fields)
        settings = [
            Setting(key=prefix + key, adjustable=key.partition(".")[0] in config.adjustable, **rest)
            for key, rest in settings_of(config)
            if key != "name"
        ]
    return PartEntry(
        kind=config.kind, name=part.name, package=package, summary=part.summary, settings=settings
    )


def settings_of(model: type[BaseModel], given: Any = None) -> Iterator[tuple[str, dict[str, Any]]]:
    """`given` is the default of a whole table, which may differ from its class's."""
    schemas = model.model_json_schema(by_alias=False)["properties"]
    for name, field in model.model_fields.items():
        own = None if field.is_required() else field.get_default(call_default_factory=True)
        default = getattr(given, name, own)
        if isinstance(default, BaseModel):
            yield from (
                (f"{name}.{key}", rest) for key, rest in settings_of(type(default), default)
            )
            continue
        # A subclass that changes a default seldom repeats the description.
        fields = (
            each.model_fields.get(name) for each in model.mro() if issubclass(each, BaseModel)
        )
        text = next((each.description for each in fields if each and each.description), "")
        yield (
            name,
            {
                "takes": _takes(schemas.get(name, {})),
                "default": to_jsonable_python(default),
                "description": " ".join(text.split()),
            },
        )


def _takes(schema: dict[str, Any]) -> str:
    if options := schema.get("enum") or [_takes(each) for each in schema.get("anyOf", ())]:
        return ", ".join(map(str, options))
    limits = [f"{sign} {schema[key]:g}" for key, sign in BOUNDS.items() if key in schema]
    return " ".join([schema.get("type", ""), *limits])
