import os

import pytest

from dreamformer import doctor, registry
from dreamformer.recipes import load_recipe
from support import cli, fails, needs_calvin, succeeds

ABSENT = "language.model=nobody/no-such-model"


def by_name(checks):
    return {(check["kind"], check["name"]): check for check in checks}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub with an empty cache. It lists the models that were asked of the network."""
    fetched = []

    def snapshot_download(model, *, local_files_only=False, **_):
        if not local_files_only:
            fetched.append(model)
        if not fetched:
            raise FileNotFoundError(model)
        return tmp_path

    monkeypatch.setattr("dreamformer.runtime.pretrained.get_cached_repo_tree", lambda _: [])
    monkeypatch.setattr("dreamformer.runtime.pretrained.snapshot_download", snapshot_download)
    return fetched


def test_a_bare_machine_gets_remedies_and_no_traceback(tmp_path):
    info = tmp_path / "stray-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: stray\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[dreamformer]\nstray = no_such_module\n")
    bare = {
        "CALVIN_ROOT": "",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": "1",
        "PYTHONPATH": str(tmp_path),
    }
    checks = by_name(succeeds("doctor", "--device", "cpu", env=bare)["checks"])
    failed = {kind: check["detail"] for (kind, _), check in checks.items() if not check["ok"]}
    assert failed.keys() == {"plugin", "model", "simulator"}
    assert "no_such_module" in failed["plugin"]
    assert "doctor --download" in failed["model"]
    assert "CALVIN_ROOT" in failed["simulator"]
    for key in [("device", "cpu"), ("simulator", "desk"), ("renderer", "desk/tiny")]:
        assert checks[key]["ok"]


def test_models_are_fetched_only_when_asked(hub, monkeypatch):
    monkeypatch.setattr(registry.Registry, "of_kind", lambda *_: [])  # no simulators
    monkeypatch.setattr(doctor, "_embed", lambda _: "embeds")
    recipe = load_recipe("paper")
    without = doctor.check_up(recipe)
    assert hub == []
    assert [check.kind for check in without.checks if not check.ok] == ["model"]
    assert all(check.ok for check in doctor.check_up(recipe, download=True).checks)
    assert hub == [recipe.language.model]


def test_a_failed_download_fails_the_command():
    offline = {"HF_HUB_OFFLINE": "1", "CALVIN_ROOT": ""}
    done = cli("doctor", "--download", "--set", ABSENT, "--device", "cuda:99", env=offline)
    assert done.returncode == 1
    assert "did not get nobody/no-such-model" in done.stderr
    assert "FAILS device cuda:99" in done.stdout


def test_a_misspelt_recipe_is_refused():
    assert "'paper'" in fails("doctor", "--recipe", "papr")


@needs_calvin
def test_the_real_simulator_and_both_renderers_are_tried(tmp_path):
    root = os.environ["CALVIN_ROOT"]
    no_driver = {"CALVIN_ROOT": "", "__EGL_VENDOR_LIBRARY_DIRS": str(tmp_path)}
    checks = by_name(succeeds("doctor", "--sim-root", root, env=no_driver)["checks"])
    assert checks["simulator", "calvin"]["ok"]
    assert checks["renderer", "calvin/tiny"]["ok"]
    assert not checks["renderer", "calvin/egl"]["ok"]
    assert "libegl-mesa0" in checks["renderer", "calvin/egl"]["detail"]
