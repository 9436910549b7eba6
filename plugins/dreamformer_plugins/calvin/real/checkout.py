"""The user's `calvin` checkout: where it is, which version it holds, and its sentences."""

import hashlib
import json
import os
from pathlib import Path

import yaml

from dreamformer.runtime.files import digest
from dreamformer_plugins.calvin.tasks import TASKS
from dreamformer_schemas.base import UserError

CLONE = "git clone --recurse-submodules https://github.com/mees/calvin.git"
SENTENCES = Path("calvin_models/conf/annotations/new_playtable_validation.yaml")
# What decides the physics and the pictures, within `calvin_env/`.
SIMULATOR_FILES = (
    "calvin_env/envs/play_table_env.py",
    "calvin_env/camera/*.py",
    "calvin_env/robot/*.py",
    "calvin_env/scene/**/*.py",
    "conf/config_data_collection.yaml",
    "conf/cameras/**/*.yaml",
    "conf/env/*.yaml",
    "conf/robot/*.yaml",
    "conf/scene/calvin_scene_?.yaml",
    "data/blocks/**/[!.]*.*",
    "data/calvin_table_?/**/[!.]*.*",
    "data/franka_panda/**/[!.]*.*",
    "data/plane/**/[!.]*.*",
)
# Known by content, since git is silent about an exported tree and can be wrong about a copied one.
COMMITS = {
    "6b2508468fa3f011": "797142c588c21e76717268b7b430958dbd13bf48",
    "8f8d4323d133684f": "1431a46bd36bde5903fb6345e68b5ccc30def666",
}
OFFICIAL_SENTENCES = "7f9a671d68ab58d2"


def find_checkout(root: Path | None) -> Path:
    """The absolute path of the checkout that `root`, or else CALVIN_ROOT, names."""
    named = root or os.environ.get("CALVIN_ROOT")
    if not named:
        raise UserError(
            f"CALVIN's simulator needs a checkout. Get one with `{CLONE}`, then name it with "
            "CALVIN_ROOT or --sim-root."
        )
    root = Path(named).expanduser().resolve()
    if _holds_simulator(root / "calvin_env"):
        return root
    if _holds_simulator(root):
        raise UserError(
            f"{root} is calvin_env itself. CALVIN_ROOT or --sim-root must name the `calvin` "
            f"checkout that holds it, as made by `{CLONE}`."
        )
    if (root / "calvin_env").is_dir():
        raise UserError(
            f"The submodule {root / 'calvin_env'} is empty or incomplete. Run "
            f"`git submodule update --init` in {root}."
        )
    raise UserError(
        f"{root} is not a CALVIN checkout: it has no calvin_env folder. Get one with `{CLONE}`, "
        "then name it with CALVIN_ROOT or --sim-root."
    )


def read_sentences(root: Path) -> dict[str, str]:
    """The instruction that CALVIN's evaluator gives for each task."""
    path = root / SENTENCES
    try:
        listed = yaml.safe_load(path.read_bytes())
        sentences = {task: listed[task][0] for task in TASKS if isinstance(listed[task], list)}
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        sentences = {}
    if not all(isinstance(sentences.get(task), str) for task in TASKS):
        raise UserError(
            f"{path} is missing, or does not list an evaluation sentence for every task. Restore "
            f"it with `git checkout {SENTENCES}` in {root}."
        )
    return sentences


def identify(root: Path) -> str:
    """The commit of `calvin_env`, or a hash of whatever differs from the known ones."""
    folder = root / "calvin_env"
    paths = (path for pattern in SIMULATOR_FILES for path in folder.glob(pattern) if path.is_file())
    content = _hash({path.relative_to(folder).as_posix(): digest(path) for path in paths})
    version = COMMITS.get(content, f"unrecognised-{content}")
    if (root / SENTENCES).exists() and (said := _hash(read_sentences(root))) != OFFICIAL_SENTENCES:
        return f"{version}+sentences-{said}"
    return version


def _holds_simulator(folder: Path) -> bool:
    return all(any(folder.glob(pattern)) for pattern in SIMULATOR_FILES)


def _hash(content: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
