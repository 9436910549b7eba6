"""Pretrained models, from a folder or from Hugging Face."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download

from dreamformer_schemas.base import UserError

# No pickles, and no exports. The weights come last, so that having them means having all.
SUFFIXES = (".json", ".txt", ".model", ".safetensors")

log = logging.getLogger(__name__)


def locate(model: str, download: bool = True) -> Path:
    """The folder that holds `model`. A cached copy is used without asking the network."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder
    with suppress(OSError, ValueError):
        folder = _cached(model)
        if any(folder.glob("*.safetensors")):
            return folder
    problem = "is neither a folder nor in the Hugging Face cache"
    if download:
        log.info("Downloading %s", model)
        try:
            # By name, as transformers does: not every mirror lists the files of a commit.
            names = list_repo_files(model)
            for name in (name for suffix in SUFFIXES for name in names if name.endswith(suffix)):
                hf_hub_download(model, name)
            return _cached(model)
        except Exception as error:  # the hub client raises its transport's errors as they are
            problem += f", and could not be downloaded ({type(error).__name__})"
    raise UserError(
        f"The pretrained model {model} {problem}. On a machine with a network, run `dreamformer "
        "doctor --download` with your --recipe, and share its Hugging Face cache (HF_HOME); or run "
        f"`hf download {model} --local-dir DIR` and name that folder in the model's setting, as "
        "in `--set language.model=DIR`."
    )


def load_transformer(kind: str, model: str, setting: str) -> Any:
    """A class of `transformers`, by name, from the model that `setting` names. It is frozen."""
    import transformers
    from torch import nn

    folder = locate(model)
    transformers.logging.disable_progress_bar()
    loader = getattr(transformers, kind)
    try:
        found = transformers.AutoConfig.from_pretrained(folder)
        if not isinstance(found, getattr(loader, "config_class", object)):
            raise ValueError(f"it is a {found.model_type} model")  # it would get random weights
        loaded = loader.from_pretrained(folder)
    except Exception as error:  # each file of a model has a loader with errors of its own
        raise UserError(f"{setting}: {folder} does not load as a {kind} ({error}).") from error
    return loaded.requires_grad_(False) if isinstance(loaded, nn.Module) else loaded


def _cached(model: str) -> Path:
    patterns = [f"*{suffix}" for suffix in SUFFIXES]
    return Path(snapshot_download(model, allow_patterns=patterns, local_files_only=True))
