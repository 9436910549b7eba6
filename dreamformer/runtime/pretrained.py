"""Pretrained models, from a folder or from Hugging Face."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import constants, get_cached_repo_tree, snapshot_download
from huggingface_hub.errors import CachedRepoTreeNotFoundError, IncompleteSnapshotError

from dreamformer.runtime.disks import FullDisk, writing
from dreamformer_schemas.base import UserError

PATTERNS = ["*.json", "*.txt", "*.model", "*.safetensors"]  # no pickles, and no exports
VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")

log = logging.getLogger(__name__)


def locate(model: str, download: bool = True, needs: Sequence[str] = ()) -> Path:
    """The folder that holds `model`. A whole copy in the cache is used without asking the network.

    `needs` are patterns for further files, without which the caller would load it wrongly.
    """
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder
    cached, missing = _cached(model, needs)
    if cached and not missing:
        return cached
    failure = ""
    if download:
        log.info("Downloading %s", model)
        try:
            with writing(f"the Hugging Face cache, {constants.HF_HUB_CACHE}, which HF_HOME moves"):
                # The commit that is there is completed: a run may have trained with its weights.
                commit = cached.name if cached else None
                snapshot_download(model, revision=commit, allow_patterns=PATTERNS)
        except FullDisk:
            raise
        except Exception as error:  # the hub client raises its transport's errors as they are
            failure = f" ({type(error).__name__})"
        cached, missing = _cached(model, needs)  # offline, the client returns whatever is there
        if cached and not missing:
            return cached
        failure = f", and could not be downloaded{failure}"
    problem = f"lacks {missing}" if cached else "is neither a folder nor"
    raise UserError(
        f"The pretrained model {model} {problem} in the Hugging Face cache{failure}. On a machine "
        "with a network, run `dreamformer doctor --download` with your --recipe, and share its "
        f"Hugging Face cache (HF_HOME); or run `hf download {model} --local-dir DIR` and name that "
        "folder in the model's setting, as in `--set language.model=DIR`."
    )


def load_transformer(kind: str, model: str, setting: str) -> Any:
    """A class of `transformers`, by name, from the model that `setting` names. It is frozen."""
    import transformers

    folder = locate(model)
    transformers.logging.disable_progress_bar()
    loader = getattr(transformers, kind)
    try:
        found = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if not isinstance(found, getattr(loader, "config_class", object)):
            raise ValueError(f"it is a {found.model_type} model")  # it would get random weights
        if kind.endswith(("Tokenizer", "Processor")):
            return loader.from_pretrained(folder, trust_remote_code=False)
        loaded, report = loader.from_pretrained(
            folder, output_loading_info=True, trust_remote_code=False
        )
        if report["missing_keys"]:  # these would be random too
            raise ValueError(f"it has no weights for {min(report['missing_keys'])}")
    except Exception as error:  # each file of a model has a loader with errors of its own
        raise UserError(f"{setting}: {folder} does not load as a {kind} ({error}).") from error
    return loaded.requires_grad_(False)


def _cached(model: str, needs: Sequence[str]) -> tuple[Path | None, str]:
    """The cache's copy, and what it lacks. Other programs fetch only the files that they use."""
    try:
        folder = Path(snapshot_download(model, allow_patterns=PATTERNS, local_files_only=True))
    except IncompleteSnapshotError as error:
        return Path(error.snapshot_path), "some of its files"
    except (OSError, ValueError):
        return None, ""
    with suppress(CachedRepoTreeNotFoundError):
        get_cached_repo_tree(model)
        return folder, ""  # the client has checked it against this list of the model's files
    wanted = ["config.json", "*.safetensors", *needs]
    if _reads_text(folder):
        if not any(any(folder.glob(pattern)) for pattern in VOCABULARIES):
            return folder, "its vocabulary"
        wanted.append("tokenizer_config.json")
    return folder, ", ".join(pattern for pattern in wanted if not any(folder.glob(pattern)))


def _reads_text(folder: Path) -> bool:
    try:
        return "vocab_size" in json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        return False
