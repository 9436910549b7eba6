import importlib
import os
from pathlib import Path

import pytest

from dreamformer.registry import installed


@pytest.fixture(scope="module")
def line_world(tmp_path_factory):
    """The toy plugin, installed for this process, its workers and the commands that it runs."""
    site = tmp_path_factory.mktemp("site")
    (info := site / "line_world-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: line-world\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[dreamformer]\nline_world = line_world\n")
    with pytest.MonkeyPatch.context() as patch:
        for folder in (site, Path(__file__).with_name("plugin")):
            patch.syspath_prepend(folder)
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        installed.cache_clear()
        yield importlib.import_module("line_world")
    installed.cache_clear()
