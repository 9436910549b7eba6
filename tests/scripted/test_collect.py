import subprocess
import time
from collections import Counter

import numpy as np
import pytest

from dreamformer.data.collect import collect
from dreamformer.data.sources import open_data
from dreamformer.recipes import load_recipe
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Origin
from support import COMMAND, fails, needs_calvin, succeeds

CHANGES = ["collect.frames=301", "collect.validation_frames=62", "collect.episode_frames=101"]
SETTINGS = load_recipe("tiny", CHANGES).collect
ARGUMENTS = ["data", "collect", "--recipe", "tiny", *(f"--set={change}" for change in CHANGES)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("collected") / "play"
    collect(SETTINGS, "ABC", path, workers=1)
    return path


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_frames_are_shared_evenly_and_every_scene_has_labels(store):
    index = open_data([store]).index
    frames = Counter()
    for episode in index.episodes:
        frames[episode.subset[0], episode.scene] += episode.stop - episode.start
        if episode.subset == "training":
            assert any(episode.start <= label.start < episode.stop for label in index.labels)
    assert [frames["t", scene] for scene in "ABC"] == [101, 100, 100]
    assert [frames["v", scene] for scene in "ABC"] == [21, 21, 20]
    assert index.origin == Origin(simulator="desk", renderer="tiny", actions="commanded")
    assert index.spec.cameras == SETTINGS.cameras


def test_no_two_episodes_start_alike(store):
    data = open_data([store])
    starts = [data.read(e.start, e.start + 1, ["robot_obs"]) for e in data.index.episodes]
    assert len({start["robot_obs"].tobytes() for start in starts}) == 6


def test_a_killed_collection_resumes_on_two_workers_to_the_same_store(store, tmp_path):
    out = tmp_path / "play"
    command = [*COMMAND, *ARGUMENTS, "--out", str(out), "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (out / "episodes" / "000000").exists():
            time.sleep(0.01)
        process.kill()
    with pytest.raises(UserError, match="unfinished"):
        open_data([out])
    kept = stamps(out / "episodes" / "000000")
    result = succeeds(*ARGUMENTS, "--out", out, "--workers", 2, "--split", "task_ABC_D")
    assert result["fingerprint"] == open_data([store]).fingerprint()
    assert result["split"] == "abc-d" and result["subsets"]["training"]["frames"] == 301
    assert stamps(out / "episodes" / "000000") == kept


def test_a_finished_store_is_left_alone(store):
    before = stamps(store)
    assert collect(SETTINGS, "c,b,a", store).index.frames == 363
    with pytest.raises(UserError, match="seed"):
        collect(SETTINGS.model_copy(update={"seed": 1}), "ABC", store)
    with pytest.raises(UserError, match="scenes"):
        collect(SETTINGS, "D", store)
    assert stamps(store) == before


def test_a_release_with_another_script_does_not_take_the_play_for_its_own(store, monkeypatch):
    monkeypatch.setattr("dreamformer.data.collect.PLAY_VERSION", "99")
    with pytest.raises(UserError, match="dreamformer_version"):
        collect(SETTINGS, "ABC", store)
    assert collect(SETTINGS, "ABC", store, any_release=True).index.labels  # as a run's own is


def test_another_seed_gives_other_play(store, tmp_path):
    settings = SETTINGS.model_copy(update={"seed": 1, "frames": 2, "validation_frames": 0})
    other = collect(settings, "A", tmp_path / "other", workers=1)
    assert [episode.subset for episode in other.index.episodes] == ["training"]
    first, second = (data.read(0, 2, ["scene_obs"]) for data in (other, open_data([store])))
    assert not np.array_equal(first["scene_obs"], second["scene_obs"])


def test_a_folder_of_the_users_is_not_touched(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    assert "is not a store" in fails(*ARGUMENTS, "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_scenes_are_named_once(tmp_path):
    assert "one of them" in fails(*ARGUMENTS, "--split", "d-d", "--scenes", "D", cwd=tmp_path)


@pytest.mark.parametrize(
    ("changes", "scenes", "options", "message"),
    [
        ({}, "ABE", {}, "letters ABCD"),
        ({}, "", {}, "letters ABCD"),
        ({}, "A", {"renderer": "egl"}, "no renderer 'egl'"),
        ({}, "A", {"sim_root": "calvin"}, "takes no --sim-root"),
        ({"simulator": "dsek"}, "A", {}, "desk"),
        ({"cameras": {"rgb_statik": (8, 8)}}, "A", {}, "rgb_static"),
        ({"cameras": {"rgb_static": (9000, 9000)}}, "A", {}, "the limit is 2.0 GB"),
        ({"frames": 2}, "ABC", {}, "more frames"),
        ({"frames": 10**15}, "A", {}, "100,000 episodes"),
    ],
)
def test_bad_settings_are_refused_with_nothing_made(tmp_path, changes, scenes, options, message):
    with pytest.raises(UserError, match=message):
        collect(SETTINGS.model_copy(update=changes), scenes, tmp_path / "play", **options)
    assert not list(tmp_path.iterdir())


@needs_calvin
def test_play_is_collected_in_the_real_simulator(tmp_path):
    options = ["--sim", "calvin", "--renderer", "tiny", "--scenes", "AD", "--frames", 200]
    one, two = (
        succeeds(*ARGUMENTS, *options, "--out", tmp_path / str(count), "--workers", count)
        for count in (1, 2)
    )
    assert one["fingerprint"] == two["fingerprint"]
    assert (one["origin"]["simulator"], one["origin"]["renderer"]) == ("calvin", "tiny")
    assert one["subsets"]["training"]["labels"] >= 2
