import json
import os
import shutil
import signal
import subprocess
import time
import tracemalloc
import zipfile

import numpy as np
import pytest

from dreamformer.data import writer
from dreamformer.data.importing import import_data
from dreamformer.data.info import data_info
from dreamformer.data.sources import open_data
from dreamformer.runtime.images import resize
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from support import COMMAND, cli_here, fails_here, succeeds_here


def contents(store):
    files = (file for file in store.rglob("*") if file.is_file())
    return {file.relative_to(store): file.read_bytes() for file in files}


def times(store):
    return {path: path.stat().st_mtime_ns for path in store.rglob("*")}


def test_a_killed_import_from_a_zip_ends_as_an_unbroken_one_from_the_folder(tmp_path, calvin):
    root, out = tmp_path / "root", tmp_path / "killed"
    episodes = [(first, first + 79) for first in range(0, 960, 80)]
    calvin.split(root / "training", episodes, {"D": (0, 959)}, [(90, 120, "lift")])
    command = ["data", "import", calvin.zip(root, tmp_path / "d.zip"), "--out", out]
    with subprocess.Popen([*COMMAND, *command, "--workers=1"], start_new_session=True) as process:
        try:
            while not (out / "episodes/000002").exists():
                assert process.poll() is None
                time.sleep(0.002)
            os.killpg(process.pid, signal.SIGSTOP)
            assert "Another process is writing" in fails_here(*command)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert "unfinished" in fails_here("data", "info", out)
    assert "spec.cameras.rgb_static" in fails_here(*command, "--resize", "4")
    kept = times(out / "episodes/000000")

    resumed = cli_here(*command, "--workers=2")
    assert "Resuming" in resumed.stderr and "frames need" in resumed.stderr
    unbroken = succeeds_here("data", "import", root, "--out", tmp_path / "unbroken", "--workers=1")
    assert (unbroken["frames"], unbroken["split"]) == (960, "d-d")
    assert contents(out) == contents(tmp_path / "unbroken")
    assert times(out / "episodes/000000") == kept

    finished = times(out)
    assert succeeds_here(*command)["fingerprint"] == unbroken["fingerprint"]
    assert times(out) == finished


def test_a_truncated_zip_is_named(root, calvin, tmp_path):
    path = calvin.zip(root, tmp_path / "d.zip")
    os.truncate(path, path.stat().st_size // 2)
    assert f"{path} is truncated" in fails_here("data", "import", path, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_corrupt_frame_is_named_and_the_import_resumes_once_it_is_mended(tmp_path, calvin):
    folder = calvin.split(tmp_path / "training", [(0, 399), (400, 599)])
    frame = folder / "episode_0000598.npz"  # not among the frames that identify the source
    good = frame.read_bytes()
    frame.write_bytes(good[:900])
    command = ["data", "import", folder, "--out", tmp_path / "out", "--workers=1"]
    assert f"{frame} cannot be read" in fails_here(*command)
    with pytest.raises(UserError, match="unfinished"):
        open_data([tmp_path / "out"])
    frame.write_bytes(good)
    assert succeeds_here(*command)["frames"] == 600


def test_a_corrupt_member_of_a_zip_is_named(root, calvin, tmp_path):
    path = calvin.zip(root, tmp_path / "d.zip")
    with zipfile.ZipFile(path) as archive, path.open("r+b") as file:
        file.seek(archive.getinfo("any name/training/episode_0000125.npz").header_offset + 200)
        file.write(b"damage")
    with pytest.raises(UserError, match=r"d\.zip/any name/training/episode_0000125\.npz"):
        import_data(path, tmp_path / "out")
    assert not (tmp_path / "out/store.json").exists()


def test_a_label_file_that_tries_to_run_code_is_named(root, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    labels = root / "training/lang_annotations/auto_lang_ann.npy"
    np.save(labels, {"language": Payload()})
    assert str(labels) in fails_here("data", "import", root, "--out", tmp_path / "out")
    assert not (tmp_path / "ran").exists() and not (tmp_path / "out").exists()


def test_resizing_records_the_rendered_size(tmp_path, calvin, in_process):
    folder = calvin.split(tmp_path / "training", [(0, 2)], sizes=(200, 84))
    store = import_data(folder, tmp_path / "a", resize=["rgb_gripper=84", "32x48"])
    assert store.index.spec.cameras == {"rgb_static": (32, 48), "rgb_gripper": (84, 84)}
    assert store.index.origin.rendered_at == {"rgb_static": (200, 200)}
    expected = resize(calvin.frame(1, sizes=(200, 84))["rgb_static"], (32, 48))
    np.testing.assert_array_equal(store.read(1, 2, ["rgb_static"])["rgb_static"][0], expected)
    again = import_data(tmp_path / "a", tmp_path / "b", resize=["16"])
    assert again.index.origin.rendered_at == {"rgb_static": (200, 200), "rgb_gripper": (84, 84)}


@pytest.mark.parametrize(
    ("options", "kept", "label_starts"),
    [
        ({"scenes": "a"}, [(20, "A"), (10, None)], [5, 22]),
        ({"episodes": "2"}, [(20, "B"), (10, "B"), (10, None)], [0, 5, 32]),
        ({"episodes": "1-2"}, [(10, "B"), (20, "A")], [15]),
        ({"scenes": "B", "episodes": "1,2"}, [(10, "B")], []),
    ],
)
def test_scenes_and_episodes_select(root, tmp_path, in_process, options, kept, label_starts):
    index = import_data(root, tmp_path / "out", **options).index
    assert [(episode.stop - episode.start, episode.scene) for episode in index.episodes] == kept
    assert [label.start for label in index.labels] == label_starts


def test_stated_scenes_fill_only_unknown_training_scenes(root, calvin, tmp_path, in_process):
    calvin.scenes(root / "training", {"B": (100, 129)})
    with pytest.raises(UserError, match="--assume-scenes"):
        import_data(root, tmp_path / "out", scenes="B")
    index = import_data(root, tmp_path / "out", assume_scenes="c").index
    assert [episode.scene for episode in index.episodes] == ["B", "B", "C", None]
    with pytest.raises(UserError, match=r"settings\.scenes"):
        import_data(root, tmp_path / "out", assume_scenes="D")


def test_a_store_keeps_its_sources_warnings_and_wrong_actions(root, calvin, tmp_path, in_process):
    calvin.scenes(root / "training", {"A": (0, 611098)})
    still = calvin.frame(145) | {"rel_actions": np.r_[np.zeros(6), 1]}
    np.savez(root / "training/episode_0000145.npz", **still)
    archive, out = calvin.zip(root, tmp_path / "d.zip"), tmp_path / "out"
    printed = cli_here(
        "data", "import", archive, "--out", out, "--episodes=1-3", "--workers=1"
    ).stdout
    assert "corrected file" in printed and "episode_0000145.npz" in printed
    archive.unlink()
    found = {(f.kind, f.episode): f.message for f in data_info(out, check_frames=False).findings}
    assert set(found) == {("erratum", None), ("actions", 1), ("unknown-scenes", None)}

    again = import_data(out, tmp_path / "again", episodes="1-2", assume_scenes="D")
    kept = {(finding.kind, finding.episode): finding.message for finding in again.findings}
    assert set(kept) == {("erratum", None), ("actions", 0), ("stated-scenes", None)}
    assert kept["actions", 0] == found["actions", 1]


def test_a_changed_store_is_not_given_new_checksums(root, tmp_path, in_process):
    import_data(root, tmp_path / "a")
    pictures = tmp_path / "a/episodes/000001/rgb_static.bin"
    pictures.write_bytes(bytes(pictures.stat().st_size))
    with pytest.raises(UserError, match=r"rgb_static\.bin has changed"):
        import_data(tmp_path / "a", tmp_path / "b")


def test_a_damaged_episode_can_be_left_out(root, tmp_path, in_process):
    (root / "training/episode_0000125.npz").unlink()
    with pytest.raises(UserError, match="0000125"):
        import_data(root, tmp_path / "out")
    assert import_data(root, tmp_path / "out", episodes="0,2-3").index.frames == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resize": ["0"]}, "not a size"),
        ({"resize": ["99999"]}, "not a size"),
        ({"resize": ["rgb_statik=8"]}, "Did you mean 'rgb_static'"),
        ({"scenes": "AD"}, "no training frames of scene D"),
        ({"scenes": ""}, "letters"),
        ({"episodes": "2-4"}, "from 0 to 3"),
        ({"episodes": "0"}, "leaves no episode"),
        ({"assume_scenes": "ABC"}, "one letter"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(root, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        import_data(root, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_long_episode_is_not_held_in_memory(tmp_path, in_process, monkeypatch):
    monkeypatch.setattr("dreamformer.data.layout.PIECE_BYTES", 1 << 19)
    pictures = np.zeros((1000, 64, 64, 3), np.uint8)
    with writer.new_store(tmp_path / "a", DataSpec(cameras={"c": (64, 64)}, action_size=1)) as new:
        new.add({"c": pictures, "action": np.zeros((1000, 1))})
    tracemalloc.start()
    copy = import_data(tmp_path / "a", tmp_path / "b")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert copy.fingerprint() == open_data([tmp_path / "a"]).fingerprint()
    assert peak < pictures.nbytes / 4


def test_info_gives_the_figures_of_sound_data(root):
    info = succeeds_here("data", "info", root, "--workers=1")
    assert (info["ok"], info["findings"], info["split"]) == (True, [], None)
    assert info["subsets"]["training"] == {
        "episodes": 3,
        "frames": 50,
        "hours": pytest.approx(50 / 30 / 3600),
        "scenes": {"A": 20, "B": 30},
        "labels": 3,
        "sentences": 2,
        "labelled_share": 0.5,
        "tasks": {"lift": 1, "push": 2},
    }


def test_info_prints_users_text_as_it_is(root, calvin):
    calvin.labels(root / "training/lang_annotations", [(100, 109, "[/bold] :fire:")])
    printed = cli_here("data", "info", root, "--quick").stdout
    assert "[/bold] :fire:" in printed and str(root) in printed


def test_info_reports_everything_that_is_wrong(root, calvin):
    training = root / "training"
    for number in (103, 104, 105):
        (training / f"episode_{number:07d}.npz").unlink()
    for number in (150, 151):
        (training / f"episode_{number:07d}.npz").write_bytes(b"junk")
    np.savez(training / "episode_0000125.npz", **calvin.frame(125) | {"rel_actions": np.full(7, 3)})
    shutil.copy(training / "episode_0000140.npz", root / "validation/episode_0000109.npz")
    calvin.labels(training / "lang_annotations", [(7, 9, "a"), (110, 112, "b"), (110, 112, "b")])
    calvin.scenes(training, {"A": (0, 611098)})
    (root / "validation/lang_annotations/auto_lang_ann.npy").write_bytes(b"")

    done = cli_here("data", "info", root, "--json", "--workers=1")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    found = {(f["kind"], f["episode"]): f["message"] for f in json.loads(done.stdout)["findings"]}
    assert "103-105" in found["missing-frames", 0]
    assert "episode_0000150.npz to episode_0000151.npz" in found["frames", 2]
    assert "1 of the 9 actions" in found["actions", 1]
    assert "episode_0000125.npz" in found["action-range", 1]
    assert "episode_0000140.npz" in found["leak", 2]
    assert "1 of the 3 labels" in found["absent-labels", None]
    assert "validation/lang_annotations" in found["label-file", None]
    assert {("erratum", None), ("repeated-labels", None), ("unknown-scenes", None)} < set(found)
    assert ("actions", 0) not in found


def test_an_index_that_claims_endless_frames_is_reported_quickly(root):
    np.save(root / "validation/ep_start_end_ids.npy", [[100, 10**14]])
    assert "index" in {finding.kind for finding in data_info(root, workers=1).findings}
