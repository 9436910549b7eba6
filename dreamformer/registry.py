"""What the installed plugins offer. Registration imports configs only, never torch."""

import logging
import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from dreamformer.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import RolloutDesign
from dreamformer_schemas.parts import PartConfig

GROUP = "dreamformer"

hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """A name for a config class, and the `module:attribute` that is called with such a config."""

    name: str
    config: type[PartConfig]
    target: str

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
        hook = manager.hook
        parts = [(part, package) for found in hook.dreamformer_parts() for part in found]
        recipes = [(path, package) for found in hook.dreamformer_recipes() for path in found]
        self.designs += [design for found in hook.dreamformer_designs() for design in found]
        self.parts += parts
        self.recipes += recipes

    def of_kind(self, kind: str) -> list[Part]:
        return [part for part, _ in self.parts if part.config.kind == kind]

    def part(self, kind: str, name: str) -> Part:
        offers = [(p.name, p, package) for p, package in self.parts if p.config.kind == kind]
        part: Part = _only(kind.replace("_", " "), name, offers)
        return part

    def recipe(self, name: str) -> Path:
        path: Path = _only("recipe", name, [(p.stem, p, package) for p, package in self.recipes])
        return path


def _only(what: str, name: str, offers: list[tuple[str, Any, str]]) -> Any:
    found = [(value, package) for offered, value, package in offers if offered == name]
    if not found:
        raise UserError(f"There is no {what} {name!r}. {suggest(name, [o[0] for o in offers])}")
    if len(found) > 1:
        packages = " and ".join(package for _, package in found)
        raise UserError(f"{packages} both offer the {what} {name!r}. Uninstall or rename one.")
    return found[0][0]


@cache
def installed() -> Registry:
    """Entry points load one at a time, so that a broken plugin takes no other with it."""
    registry = Registry()
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            registry.add(entry.load(), entry.dist.name if entry.dist else entry.module)
        except Exception as error:
            registry.broken[entry.name] = f"{type(error).__name__}: {error}"
            log.warning("Plugin %s did not load: %s", entry.name, registry.broken[entry.name])
    return registry


def configure(kind: str, name: str, **settings: Any) -> Any:
    """The config of a registered part."""
    return installed().part(kind, name).config(name=name, **settings)


def build(config: PartConfig, *inputs: Any) -> Any:
    """Import the part that a config names, and call it with the config and its inputs."""
    return pkgutil.resolve_name(installed().part(config.kind, config.name).target)(config, *inputs)
