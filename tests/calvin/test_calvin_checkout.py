import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from dreamformer import registry
from dreamformer_plugins.calvin.real import checkout, egl
from dreamformer_plugins.calvin.tasks import TASKS
from dreamformer_schemas.base import UserError
from support import needs_calvin


def benchmark(root=None):
    return registry.build(registry.configure("benchmark", "calvin", root=root))


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_skeleton(root):
    for pattern in checkout.SIMULATOR_FILES:
        write(root / "calvin_env" / re.sub(r"\[!\.]|[*?]+", "x", pattern))


@pytest.fixture
def exported(tmp_path):
    """The real simulator and its sentences, with no git history."""
    real, root = Path(os.environ["CALVIN_ROOT"]), tmp_path / "my calvin [copy]"
    shutil.copytree(real / "calvin_env", root / "calvin_env", ignore=shutil.ignore_patterns(".git"))
    write(root / checkout.SENTENCES, (real / checkout.SENTENCES).read_text())
    return root


def test_no_checkout_names_both_ways_to_give_one(monkeypatch):
    monkeypatch.delenv("CALVIN_ROOT", raising=False)
    with pytest.raises(
        UserError, match=r"git clone --recurse-submodules.*CALVIN_ROOT or --sim-root"
    ):
        benchmark()


def test_each_wrong_folder_gets_its_own_remedy(tmp_path):
    with pytest.raises(UserError, match="is not a CALVIN checkout"):
        benchmark(tmp_path / "absent")
    (tmp_path / "calvin_env").mkdir()
    with pytest.raises(UserError, match="git submodule update --init"):
        benchmark(tmp_path)
    write_skeleton(tmp_path)
    with pytest.raises(UserError, match="is calvin_env itself"):
        benchmark(tmp_path / "calvin_env")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write_skeleton(tmp_path)
    monkeypatch.setitem(sys.modules, "quaternion", None)
    with pytest.raises(UserError, match=r"quaternion.*pip install -e '.\[calvin\]'"):
        benchmark(tmp_path)


def test_sentences_come_from_the_checkout(tmp_path):
    write(tmp_path / checkout.SENTENCES, yaml.dump({task: [f"do {task}"] for task in TASKS}))
    assert checkout.read_sentences(tmp_path)["open_drawer"] == "do open_drawer"


@pytest.mark.parametrize("text", ["", "{", "open_drawer: [open it]", "- a list"])
def test_damaged_sentences_are_refused_by_file(tmp_path, text):
    write(tmp_path / checkout.SENTENCES, text)
    with pytest.raises(UserError, match="new_playtable_validation"):
        checkout.read_sentences(tmp_path)


@pytest.mark.parametrize(
    ("probe", "symptom"),
    [
        ("import os; os.kill(os.getpid(), 9)", "exit code -9"),
        ("raise SystemExit('no display')", "no display"),
        ("import time; time.sleep(100)", "within 2 seconds"),
    ],
)
def test_an_egl_that_dies_or_hangs_gets_the_remedy(monkeypatch, probe, symptom):
    monkeypatch.setattr(egl, "PROBE", probe)
    if "sleep" in probe:
        monkeypatch.setattr(egl, "TIMEOUT", 2)
    with pytest.raises(UserError, match=f"{symptom}.*libegl-mesa0"):
        egl.check_egl()


@needs_calvin
def test_egl_is_refused_without_a_driver(monkeypatch, tmp_path):
    calvin = benchmark()
    calvin.check_renderer("egl")
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_DIRS", str(tmp_path))
    with pytest.raises(UserError, match="EGL does not work here"):
        calvin.check_renderer("egl")
    calvin.check_renderer("tiny")


@needs_calvin
def test_an_egl_that_fails_only_in_the_simulator_gets_the_remedy(monkeypatch):
    monkeypatch.setattr("pybullet.loadPlugin", lambda *_: -1)
    calvin = benchmark()
    for _ in range(2):  # a worker goes on to its next job
        with pytest.raises(UserError, match=r"could not load EGL.*libegl-mesa0"):
            calvin.simulator("D", "egl").reset(calvin.chains()[0].start)


@needs_calvin
def test_an_exported_tree_keeps_its_commit_and_runs_without_git(exported):
    real = Path(os.environ["CALVIN_ROOT"], "calvin_env")
    commit = benchmark().version()
    assert commit in checkout.COMMITS.values()
    if (real / ".git").exists():  # CALVIN_ROOT may be an export itself
        head = subprocess.check_output(["git", "-C", real, "rev-parse", "HEAD"], text=True)
        assert head.strip() == commit
    calvin = benchmark(exported)
    assert (calvin.version(), calvin.official_steps) == (commit, 360)
    code = (
        "import pickle, sys; calvin = pickle.load(sys.stdin.buffer);"
        "calvin.simulator('D', 'tiny').reset(calvin.chains()[0].start)"
    )
    subprocess.run([sys.executable, "-c", code], input=pickle.dumps(calvin), env={}, check=True)
    assert benchmark(exported).version() == commit


@needs_calvin
@pytest.mark.parametrize(
    ("file", "old", "new", "mark"),
    [
        ("calvin_env/conf/robot/panda.yaml", "max_velocity: 2", "max_velocity: 4", "unrecognised-"),
        ("calvin_env/calvin_env/scene/objects/door.py", "FORCE = 4", "FORCE = 1", "unrecognised-"),
        (checkout.SENTENCES, "red block", "scarlet block", "+sentences-"),
    ],
)
def test_a_modified_checkout_says_so_and_is_not_official(exported, file, old, new, mark):
    write(exported / file, (exported / file).read_text().replace(old, new))
    calvin = benchmark(exported)
    assert mark in calvin.version()
    assert calvin.official_steps is None
