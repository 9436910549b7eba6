"""Pretrained models, from a folder or from Hugging Face."""

import logging
from contextlib import suppress
from pathlib import Path

from huggingface_hub import snapshot_download

from dreamformer_schemas.base import UserError

FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]  # no pickles, and no exports

log = logging.getLogger(__name__)


def locate(model: str, download: bool = True) -> Path:
    """The folder that holds `model`. A cached copy is used without asking the network."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder
    with suppress(OSError, ValueError):
        folder = Path(snapshot_download(model, allow_patterns=FILES, local_files_only=True))
        if any(folder.glob("*.safetensors")):
            return folder
    problem = "is neither a folder nor in the Hugging Face cache"
    if download:
        log.info("Downloading %s", model)
        try:
            return Path(snapshot_download(model, allow_patterns=FILES))
        except Exception as error:  # the hub client raises its transport's errors as they are
            problem += f", and could not be downloaded ({type(error).__name__})"
    raise UserError(
        f"The pretrained model {model} {problem}. On a machine with a network, run `dreamformer "
        f"doctor --download` and share its Hugging Face cache (HF_HOME); or run `hf download "
        f"{model} --local-dir DIR` and name that folder, as in `--set language.model=DIR`."
    )
