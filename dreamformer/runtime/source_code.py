"""Telling whether a package's code has changed, which its version does not say."""

import hashlib
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from dreamformer.runtime.files import digest


def source_hash(modules: Iterable[str]) -> str:
    """A hash of all the Python in the top-level packages of these modules, wherever they lie."""
    files: list[Path] = []
    for name in sorted({module.partition(".")[0] for module in modules}):
        if (spec := find_spec(name)) and spec.submodule_search_locations:
            for folder in spec.submodule_search_locations:
                files += sorted(Path(folder).rglob("[!.]*.py"))
        elif spec and spec.origin:
            files.append(Path(spec.origin))
    return hashlib.sha256("".join(map(digest, files)).encode()).hexdigest()[:16]
