"""Data sets on Hugging Face."""

import re
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError, RevisionNotFoundError

from dreamformer_schemas.base import UserError

ADDRESS = re.compile(r"hf:/datasets/([\w.-]+/[\w.-]+)(?:@(.+))?")
REVISIONS = ("v3.0", "v2.1", "v2.0", "main")  # LeRobot reads the tag of its format, not main


def download(address: Path) -> Path:
    """The data set's folder in the Hugging Face cache."""
    if not (match := ADDRESS.fullmatch(address.as_posix())):
        raise UserError(
            f"{address.as_posix().replace(':/', '://', 1)} does not name a data set. Write "
            "hf://datasets/OWNER/NAME, with @REVISION after it if you want one."
        )
    name, named = match.groups()
    problem: Exception | None = None
    for revision in [named] if named else REVISIONS:
        try:
            return Path(
                huggingface_hub.snapshot_download(name, repo_type="dataset", revision=revision)
            )
        except (RevisionNotFoundError, LocalEntryNotFoundError) as error:
            problem = error
        except Exception as error:  # the hub client raises its transport's errors as they are
            problem = error
            break
    raise UserError(
        f"The data set {name}{f' at {named}' if named else ''} could not be downloaded "
        f"({type(problem).__name__}). Check the name, and run `hf auth login` if it is private. "
        f"Without a network, run `hf download {name} --repo-type dataset --local-dir DIR` "
        "elsewhere, and name a copy of that folder."
    ) from problem
