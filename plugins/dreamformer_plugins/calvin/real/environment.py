"""Builds `calvin_env`'s environment from a checkout, with no installation and no data set."""

import ctypes
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from dreamformer_plugins.calvin.real.egl import REMEDY
from dreamformer_schemas.base import UserError

EXTRA = ("cv2", "git", "gym", "hydra", "quaternion", "scipy")  # what `calvin_env` imports
SHADOWLESS_FRAMES = 2  # the first that an EGL client renders


def require_extra() -> None:
    if missing := [module for module in EXTRA if find_spec(module) is None]:
        raise UserError(
            f"CALVIN's simulator imports {', '.join(missing)}, which the `calvin` extra brings. "
            "Run `pip install -e '.[calvin]'` in DreamFormer's checkout."
        )


def configure(root: Path, scene: str, *, egl: bool) -> Any:
    """The settings of an environment with both cameras, from the checkout's own files."""
    import hydra

    overrides = [
        "hydra/job_logging=default",
        "hydra/hydra_logging=default",
        "use_vr=false",
        "cameras=static_and_gripper",
        f"scene=calvin_scene_{scene}",
        f"env.use_egl={egl}",
        "env.use_scene_info=true",
    ]
    folder = root / "calvin_env"
    with warnings.catch_warnings(action="ignore"):  # calvin_env was written for an older Hydra
        _import_from(folder)
        with hydra.initialize_config_dir(str(folder / "conf"), version_base="1.1"):
            return hydra.compose("config_data_collection", overrides).env


def open_environment(config: Any) -> Any:
    """A new `PlayTableSimEnv`. Close it with `close_environment`."""
    import hydra
    import pybullet

    # Some of calvin_env's calls name no physics client, and so go to the first.
    if pybullet.isConnected(physicsClientId=0):
        raise UserError("This process already holds a PyBullet simulator. Close that one first.")
    with _silenced():
        try:
            env = hydra.utils.instantiate(config)
        except SystemExit:  # calvin_env's answer, with exit code 0, to a plugin that does not load
            pybullet.disconnect(physicsClientId=0)
            raise UserError(f"CALVIN's simulator could not load EGL. {REMEDY}") from None
        for _ in range(SHADOWLESS_FRAMES if config.use_egl else 0):
            env.cameras[0].render()
    return env


def close_environment(env: Any) -> None:
    with _silenced():
        env.close()
    # Its destructor closes again, which would disconnect a newer simulator with the same id.
    env.close = lambda: None


def _import_from(folder: Path) -> None:
    """Import this checkout's package, whatever else is installed under the name."""
    spec = PathFinder.find_spec("calvin_env", [str(folder)])
    assert spec is not None
    package = sys.modules.setdefault("calvin_env", module_from_spec(spec))
    if Path(package.__path__[0]).resolve() != (folder / "calvin_env").resolve():
        raise UserError(
            f"This process has already imported calvin_env from {package.__path__[0]}. "
            f"Use a new process for the one in {folder}."
        )
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")  # or GitPython demands a git program
    hook = sys.excepthook
    try:
        with _silenced():
            module: Any = import_module("calvin_env.envs.play_table_env")
    except ImportError as error:
        raise UserError(
            f"CALVIN's simulator did not load ({error}). If a library such as libGL is missing, "
            "another package has replaced the headless OpenCV: run `pip install --force-reinstall "
            "--no-deps opencv-python-headless`."
        ) from error
    sys.excepthook = hook  # commit 1431a46 installs one that prints every local variable
    module.get_git_commit_hash = str  # only logged, and it fails outside a repository
    # It finds the EGL plugin with `pkgutil.get_loader`, which Python 3.14 removed.
    module.pkgutil = SimpleNamespace(
        get_loader=lambda name: getattr(find_spec(name), "loader", None)
    )


@contextmanager
def _silenced() -> Iterator[None]:
    """Drop the banners that gym and PyBullet print, some from C, for every environment."""
    flush_c_streams = ctypes.CDLL(None).fflush
    flush_c_streams(None)
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        for descriptor in saved:
            os.dup2(nowhere.fileno(), descriptor)
        try:
            yield
        finally:
            flush_c_streams(None)
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)
