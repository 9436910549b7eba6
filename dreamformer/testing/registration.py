"""The contracts of a plugin's module and of any config."""

import pkgutil
import subprocess
import sys
import tomllib

import tomli_w

from dreamformer.recipes import load_recipe
from dreamformer.registry import Registry, installed
from dreamformer.testing.promises import require
from dreamformer_schemas.parts import PartConfig


def check_plugin(module: str) -> None:
    """`module` is what an entry point of an installed package names."""
    own = Registry()
    own.add(pkgutil.resolve_name(module), module)
    require(own.parts or own.recipes or own.designs, f"{module} must offer something")
    for part, _ in own.parts:
        require(installed().part(part.config.kind, part.name) == part, "it must be installed")
        require(part.summary, f"the config of {part.name} needs a docstring, for `plugins`")
        require(callable(pkgutil.resolve_name(part.target)), f"{part.target} must be callable")
    for path, _ in own.recipes:
        load_recipe(path.stem)
    script = "import pkgutil, sys; pkgutil.resolve_name(sys.argv[1]); print('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, module], capture_output=True, check=True)
    require(done.stdout.split()[-1] == b"False", "registering must not import torch")


def check_config(config: PartConfig) -> None:
    """The other contracts begin with this one."""
    kind = type(config)
    require(installed().part(kind.kind, config.name).config is kind, "its name must be its part's")
    saved = tomli_w.dumps(config.model_dump(mode="json", exclude_none=True))
    require(kind(**tomllib.loads(saved)) == config, "a config must survive a run's recipe.toml")
    require(kind.adjustable <= kind.model_fields.keys(), "`adjustable` must name settings")
    require(type(config.plain()) is kind, "`plain` must give a config of the same class")
