"""What the installed plugins offer. Registration imports configs only, never torch."""

import logging
import pkgutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy
from pydantic import BeforeValidator

from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import RolloutDesign
from dreamformer_schemas.parts import PartConfig, SequenceModelConfig

GROUP = "dreamformer"


hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)
log = logging.getLogger(__name__)


class BrokenPart(UserError, ImportError):
    """A part is registered, but its target cannot be imported."""


@dataclass(frozen=True)
class Part:
    """A name for a config class, and the `module:attribute` that is called with such a config."""

    name: str
    config: type[PartConfig]
    target: str

    def __post_init__(self) -> None:
        if not (issubclass(self.config, PartConfig) and hasattr(self.config, "kind")):
            raise TypeError(f"the config of {self.name} extends no kind of part's base config")

    @property
    def summary(self) -> str:
        return (self.config.__doc__ or "").strip().partition("\n")[0]


class Hooks:
    """A plugin is a module that implements any of these with `@hookimpl`."""

    @_hookspec
    def dreamformer_parts(self) -> Iterable[Part]:
        return ()

    @_hookspec
    def dreamformer_recipes(self) -> Iterable[Path]:
        """TOML files; each recipe is named for its file."""
        return ()

    @_hookspec
    def dreamformer_designs(self) -> Iterable[RolloutDesign]:
        """Rows for `dreamformer cost`, of models that are published but not implemented."""
        return ()


@dataclass
class Registry:
    parts: list[tuple[Part, str]] = field(default_factory=list)  # with the package of each
    recipes: list[tuple[Path, str]] = field(default_factory=list)
    designs: list[RolloutDesign] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)

    def add(self, plugin: object, package: str) -> None:
        manager = pluggy.PluginManager(GROUP)
        manager.add_hookspecs(Hooks)
        manager.register(plugin)
        manager.check_pending()  # a misspelt hook would otherwise never be called
        parts = _offers(manager.hook.dreamformer_parts, Part)
        recipes = _offers(manager.hook.dreamformer_recipes, Path)
        self.designs += _offers(manager.hook.dreamformer_designs, RolloutDesign)
        self.parts += [(part, package) for part in parts]
        self.recipes += [(path, package) for path in recipes]

    def of_kind(self, kind: str) -> list[Part]:
        return [part for part, _ in self.parts if part.config.kind == kind]

    def part(self, kind: str, name: str) -> Part:
        offers = [(p.name, p, package) for p, package in self.parts if p.config.kind == kind]
        part: Part = _only(kind.replace("_", " "), name, offers)
        return part

    def recipe(self, name: str) -> Path:
        path: Path = _only("recipe", name, [(p.stem, p, package) for p, package in self.recipes])
        return path

    def clashes(self) -> list[str]:
        offers = defaultdict(list)
        for part, package in self.parts:
            offers[part.config.kind.replace("_", " "), part.name].append(package)
        for path, package in self.recipes:
            offers["recipe", path.stem].append(package)
        return [_clash(*key, packages) for key, packages in offers.items() if len(packages) > 1]


def _offers[Offer](hook: pluggy.HookCaller, kind: type[Offer]) -> list[Offer]:
    offers = [offer for found in hook() for offer in found]
    if not all(isinstance(offer, kind) for offer in offers):
        raise TypeError(f"{hook.name} must give a list of {kind.__name__}")
    return offers


def _clash(what: str, name: str, packages: Iterable[str]) -> str:
    return f"{' and '.join(packages)} both offer the {what} {name!r}. Uninstall or rename one."


def _only(what: str, name: str, offers: list[tuple[str, Any, str]]) -> Any:
    found = [(value, package) for offered, value, package in offers if offered == name]
    if not found:
        raise UserError(f"There is no {what} {name!r}. {suggest(name, [o[0] for o in offers])}")
    if len(found) > 1:
        raise UserError(_clash(what, name, (package for _, package in found)))
    return found[0][0]


@cache
def installed() -> Registry:
    """Entry points load one at a time, so that a broken plugin takes no other with it."""
    registry = Registry()
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        package = entry.dist.name if entry.dist else entry.module
        try:
            registry.add(entry.load(), package)
        except (Exception, SystemExit) as error:
            registry.broken[entry.name] = f"{type(error).__name__} in {package}: {error}"
            log.warning("Plugin %s did not load: %s", entry.name, registry.broken[entry.name])
    return registry


def configure(kind: str, name: str, **settings: Any) -> Any:
    """The config of a registered part."""
    return installed().part(kind, name).config(name=name, **settings)


def build(config: PartConfig, *inputs: Any) -> Any:
    """Import the part that a config names, and call it with the config and its inputs."""
    part = installed().part(config.kind, config.name)
    try:
        target = pkgutil.resolve_name(part.target)
    except Exception as error:
        package = dict(installed().parts)[part]
        raise BrokenPart(
            f"{part.name} did not load ({type(error).__name__}: {error}). Reinstall or upgrade "
            f"{package}, which offers it."
        ) from error
    return target(config, *inputs)


def sequence_models() -> list[SequenceModelConfig]:
    """Each with its defaults. Unchecked, since a plugin's may lack a required setting."""
    parts = installed().of_kind(SequenceModelConfig.kind)
    configs = (part.config.model_construct(name=part.name) for part in parts)
    return [config for config in configs if isinstance(config, SequenceModelConfig)]


def nested(kind: str) -> BeforeValidator:
    """For a setting that is itself a part, and whose table says which by its `name`."""

    def configured(given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if "name" not in given:
            raise ValueError(f"give the name of a {kind}")
        return installed().part(kind, str(given["name"])).config.model_validate(given)

    return BeforeValidator(configured)
