"""A full disk gives the place and the remedy. Writing to /dev/full fails as on one."""

import errno
import pickle
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from dreamformer.runtime.disks import FullDisk, writing
from dreamformer.runtime.files import replacing
from dreamformer.runtime.locks import locked
from dreamformer_schemas.base import UserError
from support import COMMAND

FULL = Path("/dev/full")
pytestmark = pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full")


def test_a_replaced_file_is_named_and_keeps_its_content(tmp_path):
    (path := tmp_path / "report.html").write_text("before")
    message = rf"no room to write {re.escape(str(path))}.*Free some space"
    with pytest.raises(UserError, match=message) as caught, replacing(path) as scratch:
        scratch.symlink_to(FULL)
        scratch.write_text("after")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "before"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)  # from a worker


def test_any_write_under_a_lock_names_its_folder(tmp_path):
    with pytest.raises(FullDisk, match=re.escape(f"in {tmp_path}")), locked(tmp_path / "lock"):
        FULL.write_text("frames")


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EDQUOT, "Disk quota exceeded"),
        OSError("1000000 requested and 131056 written"),
        shutil.Error([("a", "b", "[Errno 28] No space left on device")]),
    ],
)
def test_each_writers_way_of_saying_it_is_understood(error):
    with pytest.raises(FullDisk, match="write latents"), writing("latents"):
        raise error


def test_other_errors_pass_unchanged(tmp_path):
    with pytest.raises(FileNotFoundError), writing("anything"):
        (tmp_path / "absent" / "file").write_text("")


def test_a_full_temporary_folder_is_named_too(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(FullDisk, match=re.escape(f"files in {tmp_path}")), writing("the run"):
        FULL.write_text("a mesh")


def test_a_redirected_result_is_named():
    with FULL.open("w") as full:
        done = subprocess.run([*COMMAND, "cost"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert re.fullmatch(r"Error: There is no room to write to standard output .*\n", done.stderr)
