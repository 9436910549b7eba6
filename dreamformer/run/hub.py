"""Exports on Hugging Face. Only its own client writes in its cache."""

import logging
import re
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dreamformer.run.exports import is_export
from dreamformer.run.layout import CONFIG
from dreamformer.runtime.disks import FullDisk, writing
from dreamformer.runtime.files import read_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.export import ExportConfig

ADDRESS = re.compile(r"hf:/(?:models/)?(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")
COPIES = Path("runs", "hf")

log = logging.getLogger(__name__)


def is_address(path: Path) -> bool:
    return path.parts[:1] == ("hf:",)  # a Path keeps one slash of the two in hf://


def readable(path: Path) -> Path:
    """The folder that `path` names, which for an address is in the Hugging Face cache."""
    folder = _download(path) if is_address(path) else path
    if _repository(folder) and not is_export(folder):
        raise UserError(f"{_spelt(path)} was not made by `dreamformer export`. Check the name.")
    return folder


def writable(path: Path) -> Path:
    """A folder in which results can be kept: `path`, or a copy of what is in the cache."""
    if not (name := _repository(folder := readable(path))):
        return folder
    copy = COPIES / name / folder.resolve().name[:12]
    if not copy.exists():
        log.info("Results for %s are kept in %s.", _spelt(path), copy)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with writing(copy), TemporaryDirectory(prefix=".", dir=copy.parent) as scratch:
            for file in (CONFIG, *read_json(folder / CONFIG, ExportConfig).files):
                (target := Path(scratch, "copy", file)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(folder / file, target)
            with suppress(OSError):  # another shard has made the same copy meanwhile
                Path(scratch, "copy").rename(copy)
    return copy


def _repository(folder: Path) -> str | None:
    """OWNER/NAME, if this is a snapshot in a Hugging Face cache."""
    match = re.search(r"/models--([^/]+?)--([^/]+)/snapshots/[^/]+$", folder.resolve().as_posix())
    return f"{match[1]}/{match[2]}" if match else None


def _download(address: Path) -> Path:
    """Only the files that the export lists are fetched, and all from one commit."""
    match = ADDRESS.fullmatch(address.as_posix())
    if not match or match[1].startswith("datasets/"):
        raise UserError(
            f"{_spelt(address)} does not name a model. Write hf://OWNER/NAME, with @REVISION after "
            "it if you want one."
        )
    name, revision = match.groups()
    folder = _fetch(name, CONFIG, revision).parent
    if is_export(folder):
        for file in read_json(folder / CONFIG, ExportConfig).files:
            _fetch(name, file, folder.name)
    return folder


def _fetch(name: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import constants, hf_hub_download  # slow, and most commands need none

    try:
        with writing(f"the Hugging Face cache, {constants.HF_HUB_CACHE}, which HF_HOME moves"):
            return Path(hf_hub_download(name, file, revision=revision))
    except FullDisk:
        raise
    except Exception as error:  # the hub client raises its transport's errors as they are
        raise UserError(
            f"{file} of hf://{name} could not be downloaded ({type(error).__name__}). Check the "
            "name, and run `hf auth login` if it is private. Without a network, run `hf download "
            f"{name} --local-dir DIR` elsewhere, and name a copy of that folder."
        ) from error


def _spelt(path: Path) -> str:
    return path.as_posix().replace(":/", "://", 1) if is_address(path) else str(path)
