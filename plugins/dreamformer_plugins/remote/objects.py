"""A policy that is any Python function or object."""

import inspect
import pkgutil
import random
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dreamformer.interfaces.benchmark import Benchmark
from dreamformer.interfaces.connector import Connector, Description
from dreamformer.interfaces.policy import Observation, Policy
from dreamformer_plugins.remote.chunks import StatefulPolicy, Turn
from dreamformer_plugins.remote.config import PythonConfig
from dreamformer_schemas.base import UserError

FORMS = (
    "A policy is a function of (obs, goal), an object with reset() and step(obs, goal), or a class "
    "or function that makes one. Other arguments come from --set policy.KEY=VALUE."
)


class PythonConnector(Connector):
    def __init__(self, config: PythonConfig, address: str) -> None:
        module, _, attribute = address.rpartition(":")
        self.arguments, self.folder = config.arguments, Path.cwd()
        if module.endswith(".py"):
            file = Path(module).expanduser().absolute()
            if not (file.is_file() and file.stem.isidentifier()):
                raise UserError(f"{module} is not a file that Python can import by its name.")
            self.folder, module = file.parent, file.stem
        self.module, self.name = module, f"{module}:{attribute}"

    def describe(self) -> Description:
        self._target()
        return Description(self.name, self.arguments, modules=(self.module,))

    def policy(self, benchmark: Benchmark) -> Policy[Any]:
        model, arguments = self._target(), self.arguments
        _seed_everything(0)  # so that each worker makes the same one
        if inspect.isclass(model) or (inspect.isfunction(model) and _takes(model, 0, arguments)):
            if not _takes(model, 0, arguments):
                raise self._misfit(model)
            with _as_user_error(self.name):
                model, arguments = model(**arguments), {}
        if isinstance(model, Policy) and not arguments:
            return model
        if not (callable(step := getattr(model, "step", model)) and _takes(step, 2, arguments)):
            raise self._misfit(step)
        with _as_user_error(self.name):
            return ObjectPolicy(self.name, model, partial(step, **arguments), benchmark)

    def _target(self) -> Any:
        if str(self.folder) not in sys.path:  # a console script does not look where it is run
            sys.path.insert(0, str(self.folder))
        with _as_user_error(self.name):
            return pkgutil.resolve_name(self.name)

    def _misfit(self, given: Any) -> UserError:
        what = f"takes {inspect.signature(given)}" if callable(given) else "cannot be called"
        settings = ", ".join(f"policy.{key}" for key in self.arguments) or "no settings"
        return UserError(f"{self.name} {what}, and was given {settings}. {FORMS}")


class ObjectPolicy(StatefulPolicy):
    def __init__(
        self, name: str, model: Any, step: Callable[[Any, str], object], benchmark: Benchmark
    ) -> None:
        super().__init__(benchmark.spec.action_size)
        self.name, self.step, self.dialect = name, step, benchmark.dialect
        self.reset = getattr(model, "reset", None)
        fields = getattr(model, "fields", benchmark.sensors)
        self.fields = (fields,) if isinstance(fields, str) else tuple(fields)
        self.keeps_history = hasattr(model, "step") and self.reset is None
        stated = getattr(model, "fingerprint", None)
        self.stated = stated() if callable(stated) else stated

    def ask(self, observation: Observation, turn: Turn) -> object:
        if turn.begins_episode:
            _seed_everything(turn.seed)
        seen = self.dialect.for_model({name: x.copy() for name, x in observation.items()})
        with _as_user_error(self.name):
            if turn.begins_instruction and self.reset:
                self.reset()
            return self.step(seen, turn.text)


def _takes(function: Callable[..., Any], positional: int, arguments: dict[str, Any]) -> bool:
    """With no positional argument, a function that could take an observation does not count."""
    try:
        signature = inspect.signature(function)
        signature.bind(*[None] * positional, **arguments)
    except TypeError:
        return False
    spread = any(each.kind == each.VAR_POSITIONAL for each in signature.parameters.values())
    return bool(positional) or inspect.isclass(function) or not spread


def _seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


@contextmanager
def _as_user_error(name: str) -> Iterator[None]:
    """With the frames that are the user's own. What it prints must not spoil a JSON result."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        ours = (__file__, pkgutil.__file__, "importlib")
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not any(each in frame.filename for each in ours)]
        lines = [*traceback.format_list(theirs), *traceback.format_exception_only(error)]
        raise UserError(f"The policy {name} failed:\n{''.join(lines).rstrip()}") from None
