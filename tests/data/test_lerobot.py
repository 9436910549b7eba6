import os
import shutil

import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from PIL import Image

from dreamformer import registry, testing
from dreamformer.data.importing import import_data
from dreamformer.data.info import data_info
from dreamformer.data.sources import open_data, open_unchecked
from dreamformer.runtime.images import resize
from dreamformer_cli.app import app
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ActionDimension, Label
from lerobot_sets import (
    CAMERA,
    SIZE,
    STATE,
    WORLD,
    Recording,
    edit_json,
    edit_table,
    motion,
    numbers,
    picture,
    png,
    write_video,
)

pytestmark = pytest.mark.usefixtures("in_process")

WRIST = "observation.images.wrist"
V2_TABLE, V3_TABLE = "data/chunk-000/episode_000001.parquet", "data/chunk-000/file-000.parquet"
V2_VIDEO = f"videos/chunk-000/{CAMERA}/episode_000001.mp4"
V3_VIDEO = f"videos/{CAMERA}/chunk-000/file-000.mp4"
SHARD = "meta/episodes/chunk-000/file-000.parquet"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture
def v2(tmp_path):
    return Recording("v2.1").write(tmp_path / "v2 [é]")


@pytest.fixture
def v3(tmp_path):
    return Recording().write(tmp_path / "v3")


def assert_reads_right(source, cameras=(CAMERA,), lengths=Recording.lengths):
    assert [e.stop - e.start for e in source.index.episodes] == list(lengths)
    for number, episode in enumerate(source.index.episodes):
        frames = source.read(episode.start, episode.stop, [*cameras, STATE, "action"])
        for camera in cameras:
            assert numbers(frames[camera]) == [(number, t) for t in range(lengths[number])]
        state, action = motion(number, lengths[number])
        np.testing.assert_array_equal(frames[STATE], state)
        np.testing.assert_array_equal(frames["action"], action)


@pytest.mark.parametrize("video", [True, False])
@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_each_layout_reads_and_imports_with_the_right_frames(tmp_path, version, video):
    cameras = {CAMERA: 2, WRIST: 3}  # so each has its own files and offsets
    root = Recording(version, video, cameras=cameras).write(tmp_path / "set")
    testing.check_data_format(registry.configure("data_format", "lerobot"), root)
    direct, stored = open_data([root]), import_data(root, tmp_path / "out")
    assert_reads_right(direct, cameras)
    assert_reads_right(stored, cameras)
    assert [numbers(direct.read(t, t + 1, [WRIST])[WRIST])[0] for t in range(20, 45)] == [
        (1, t) for t in range(25)
    ]
    assert (stored.index, stored.frame_rate) == (direct.index, 10)
    assert [(x.start, x.stop, x.text) for x in stored.index.labels] == [
        (0, 20, "lift the cup"),
        (20, 45, "wipe the table"),
        (45, 75, "lift the cup"),
    ]
    spec = stored.index.spec
    assert (spec.sensors, spec.reward) == ((STATE,), "next.reward")
    assert spec.vectors == {STATE: 2, WORLD: 1, "next.reward": 1}
    assert spec.actions == (
        ActionDimension(kind="absolute", name="a", follows=(STATE, 0)),
        ActionDimension(kind="absolute", name="b", follows=(STATE, 1)),
        ActionDimension(kind="switch", name="jaw", limits=(0, 1)),
    )


def test_rows_are_found_by_their_episode_and_not_by_the_file_that_is_named(v3):
    edit_table(v3 / SHARD, **{"data/file_index": lambda _: [1, 7]})
    assert_reads_right(open_data([v3]))


def test_times_that_drift_or_are_the_wall_clocks_move_no_frame(v3):
    ends = (f"videos/{CAMERA}/{end}_timestamp" for end in ("from", "to"))
    edit_table(v3 / SHARD, **dict.fromkeys(ends, lambda times: [times[0], times[1] + 0.07]))
    edit_table(v3 / V3_TABLE, timestamp=lambda times: [1.7e9 + 1.3 * t for t in times])
    assert_reads_right(open_data([v3]))


def test_an_episode_that_was_taken_off_the_list_leaves_its_frames_in_the_video(v3):
    edit_table(v3 / SHARD, length=lambda _: [0, 25])
    edit_json(v3 / "meta/info.json", lambda info: info.update(total_episodes=2))
    source = open_data([v3])
    assert numbers(source.read(0, 25, [CAMERA])[CAMERA]) == [(1, t) for t in range(25)]
    assert [finding.kind for finding in source.findings] == ["absent-episodes"]


def test_a_video_with_frames_to_spare_is_read_by_the_timestamps_or_refused(v2):
    spare = [picture(1, t // 3) if t % 3 == 0 else picture(9, 0) for t in range(75)]
    write_video(v2 / V2_VIDEO, spare, fps=30)
    assert_reads_right(open_data([v2]))
    edit_table(v2 / V2_TABLE, timestamp=lambda times: [1.13 * t for t in times])
    with pytest.raises(UserError, match=r"000001\.mp4 .* 75 frames for an episode of 25 rows"):
        open_data([v2])


def test_stale_and_odd_declarations_do_no_harm(v2):
    def change(info):
        info["features"][CAMERA]["shape"] = [3, 480, 640]
        info["features"]["unfilmed"] = {"dtype": "video", "shape": [8, 8, 3]}
        depth = {"dtype": "video", "shape": [8, 8, 3], "info": {"video.is_depth_map": True}}
        info["features"] |= {"range": depth, "language_events": {"dtype": "language"}}
        info["features"]["observation.effort"] = {"dtype": "float32", "shape": [2]}
        info["features"]["side"] = {"dtype": "Video"}
        info["splits"] = {"train": "0:100"}
        for key in ("data_path", "video_path"):
            info[key] = info[key].replace("episode_chunk", "episode_index")

    edit_json(v2 / "meta/info.json", change)
    edit_table(v2 / V2_TABLE, frame_index=None)
    source = open_data([v2])
    assert_reads_right(source)
    assert source.index.spec.cameras == {CAMERA: SIZE}
    left_out = sorted(finding.message.split()[0] for finding in source.findings)
    assert left_out == ["observation.effort", "range", "side", "unfilmed"]


def test_metadata_saved_on_windows_is_read(v2):
    for name in ("info.json", "tasks.jsonl", "episodes.jsonl"):
        text = (v2 / "meta" / name).read_text().replace("\n", "\r\n\r\n")
        (v2 / "meta" / name).write_text(text, encoding="utf-8-sig")
    assert_reads_right(open_data([v2]))


def test_each_run_of_one_task_is_a_label(tmp_path):
    root = Recording(sentences=("open_drawer: pull it", "lift_block: take it", " ")).write(tmp_path)
    edit_table(root / V3_TABLE, task_index=lambda old: [0] * 5 + [2] * 5 + [1] * 10 + old[20:])
    sentences = "meta/tasks.parquet"
    assert open_data([root]).index.labels == (
        Label(start=0, stop=5, text="pull it", task="open_drawer"),
        Label(start=10, stop=20, text="take it", task="lift_block"),
        Label(start=20, stop=45, text="take it", task="lift_block"),
    )
    assert "Task 2 of" in open_data([root]).findings[0].message
    edit_table(root / sentences, task=lambda _: ["a", "note_well: b", "c"], __index_level_0__=None)
    assert [x.text for x in open_data([root]).index.labels[:3]] == ["a", "c", "note_well: b"]


def test_openpis_names_and_an_action_in_other_columns(tmp_path):
    root = Recording("v2.1", lengths=(20,)).write(tmp_path / "set")
    state, action = motion(0, 20)
    new = {"state": state, "actions": action, "move": action[:, :2] - state, "jaw": action[:, 2:]}
    columns = {name: (lambda _, values=values: values.tolist()) for name, values in new.items()}
    edit_table(root / "data/chunk-000/episode_000000.parquet", action=None, **columns)
    declared = {name: {"dtype": "float32", "shape": [v.shape[1]]} for name, v in new.items()}
    edit_json(root / "meta/info.json", lambda info: info["features"].update(declared))
    source = open_data([root])
    assert_reads_right(source, lengths=(20,))
    assert source.index.spec.sensors == (STATE, "state")
    stored = import_data(root, tmp_path / "out", action_field=["move", "jaw"], frame_rate=20)
    read = stored.read(0, 20, ["action"])["action"]
    np.testing.assert_array_equal(read, np.c_[new["move"], new["jaw"]])
    assert [each.kind for each in stored.index.spec.actions] == ["increment"] * 2 + ["switch"]
    assert stored.frame_rate == 20


def held_out(root, **settings):
    episodes = open_unchecked(root, **settings).index.episodes
    return [number for number, episode in enumerate(episodes) if episode.subset == "validation"]


def test_whole_episodes_are_held_out_and_stay_so_as_more_are_recorded(tmp_path, v3):
    fewer, more = (
        Recording(video=False, lengths=(2,) * count).write(tmp_path / str(count))
        for count in (30, 60)
    )
    assert [number // 10 for number in held_out(more)] == list(range(6))
    assert {number % 2 for number in held_out(more)} == {0, 1}  # both of the tasks that take turns
    assert held_out(more)[:3] == held_out(fewer)
    assert len(held_out(fewer, validation=0.2)) == 6
    assert (held_out(v3), held_out(v3, validation=0)) == ([2], [])
    edit_json(v3 / "meta/info.json", lambda info: info["splits"].update(val="0:1"))
    assert held_out(v3) == [0]


def test_an_import_chooses_and_resizes_and_ignores_damage_in_what_it_leaves(tmp_path):
    root = Recording(cameras={CAMERA: 2, WRIST: 2}).write(tmp_path / "set")
    (root / V3_VIDEO.replace(CAMERA, WRIST)).write_bytes(POINTER)
    edit_table(root / V3_TABLE, **{WORLD: lambda old: [np.nan] * len(old)})
    stored = import_data(root, tmp_path / "out", cameras=["top"], fields=["state"], longest_side=12)
    spec = stored.index.spec
    assert (spec.cameras, spec.vectors, spec.reward) == ({CAMERA: (8, 12)}, {STATE: 2}, None)
    assert stored.index.origin.rendered_at == {CAMERA: SIZE}
    whole = open_unchecked(root).read(30, 31, [CAMERA])[CAMERA][0]
    np.testing.assert_array_equal(stored.read(30, 31, [CAMERA])[CAMERA][0], resize(whole, (8, 12)))
    assert spec.actions[1].follows == (STATE, 1)
    blind = import_data(root, tmp_path / "b", cameras=["top"], fields=["none"], actions="absolute")
    assert (blind.index.spec.sensors, blind.index.spec.actions[1].follows) == ((), None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensors": ["environment_state"]}, "no robot senses"),
        ({"sensors": ["next.reward"]}, "no robot senses"),
        ({"cameras": ["side"]}, "no camera 'side'"),
        ({"cameras": ["none"]}, "leaves no camera"),
        ({"action_field": ["actoin"]}, "Did you mean 'action'"),
        ({"validation": 0.9}, "--validation: .* 0.5"),
        ({"frame_rate": 0}, "not a rate"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(v3, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        import_data(v3, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


DAMAGE = {
    "is missing": lambda path: path.unlink(),
    "is a Git LFS pointer": lambda path: path.write_bytes(POINTER),
    "cannot be used": halve,
}


@pytest.mark.parametrize("message", DAMAGE)
@pytest.mark.parametrize(
    ("version", "name"),
    [
        *(("v2.1", name) for name in (V2_TABLE, V2_VIDEO, "meta/info.json", "meta/episodes.jsonl")),
        *(("v3.0", name) for name in (V3_TABLE, V3_VIDEO, "meta/tasks.parquet")),
    ],
)
def test_a_file_that_did_not_download_is_named(tmp_path, version, name, message):
    root = Recording(version).write(tmp_path / "set")
    DAMAGE[message](root / name)
    with pytest.raises(UserError) as refusal:
        import_data(root, tmp_path / "out")
    assert f"{root / name} {message}" in str(refusal.value)
    assert not (tmp_path / "out").exists()


def test_a_list_of_episodes_that_did_not_download_is_named(v3):
    (v3 / SHARD.replace("file-000", "file-001")).unlink()
    with pytest.raises(UserError, match=r"meta/episodes lists 2 episodes, .* 3"):
        open_data([v3])


def test_info_lists_each_damaged_episode_and_the_others_import(v2, tmp_path):
    write_video(v2 / V2_VIDEO, [picture(1, t) for t in range(24)])
    (v2 / "data/chunk-001/episode_000002.parquet").unlink()
    faults = {f.episode: f.message for f in data_info(v2, workers=1).findings}
    assert f"{v2 / V2_VIDEO} cannot be used: it has 24 frames for an episode of 25" in faults[1]
    assert "episode_000002.parquet is missing" in faults[2] and 0 not in faults
    assert_reads_right(import_data(v2, tmp_path / "out", episodes="0-0"), lengths=(20,))


@pytest.mark.parametrize("cut", [False, True])
def test_a_joined_video_that_ends_early_is_named(v3, cut):
    pictures = [*Recording().pictures(0), *Recording().pictures(1)]
    write_video(v3 / V3_VIDEO, pictures[: None if cut else -1], container={"movflags": "faststart"})
    os.truncate(v3 / V3_VIDEO, (v3 / V3_VIDEO).stat().st_size - 100 * cut)
    (fault,) = open_unchecked(v3).findings
    assert fault.episode == 1 and f"{v3 / V3_VIDEO} cannot be used: it has" in fault.message


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"action": lambda old: [[np.inf] * 3, *old[1:]]}, "action is not finite in row 0"),
        ({"action": lambda old: [[1.0], *old[1:]]}, "differ in length"),
        ({"action": lambda old: [row[:2] for row in old]}, "2 values a row"),
        ({"episode_index": lambda old: [7, *old[1:]]}, "24 rows of episode 1"),
        ({"frame_index": lambda old: old[::-1]}, "out of order"),
        ({"task_index": lambda old: [5] * len(old)}, "no task 5"),
    ],
)
def test_bad_rows_are_named(v2, tmp_path, columns, message):
    edit_table(v2 / V2_TABLE, **columns)
    with pytest.raises(UserError, match=message) as refusal:
        import_data(v2, tmp_path / "out")
    assert V2_TABLE in str(refusal.value)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("video_path", "../outside/{episode_index}.mp4", r"\.\./outside/0\.mp4, which is outside"),
        ("data_path", "{tmp}/outside.parquet", "outside the data set's folder"),
        ("data_path", "{episode_index.__class__}", "not a template"),
        ("data_path", "{episode_index:99999999999d}", "not a template"),
        ("data_path", "{nothing}", "no 'nothing'"),
        ("codebase_version", "v1.6", "reads v2.0 to v3.0"),
        ("fps", 0, "fps: "),
    ],
)
def test_a_bad_description_is_named(v2, tmp_path, key, value, message):
    value = value.replace("{tmp}", str(tmp_path)) if isinstance(value, str) else value
    edit_json(v2 / "meta/info.json", lambda info: info.update({key: value}))
    with pytest.raises(UserError, match=rf"info\.json .*{message}"):
        open_data([v2])


def test_a_picture_may_lie_in_a_file_but_only_inside_the_folder(tmp_path):
    root = Recording("v2.0", video=False).write(tmp_path / "set")
    for folder in (root, tmp_path):
        Image.fromarray(picture(1, 0)).save(folder / "first.png")

    def read(cell):
        edit_table(root / V2_TABLE, **{CAMERA: lambda old: [cell, *old[1:]]})
        assert_reads_right(open_data([root]))

    read({"bytes": None, "path": "first.png"})
    with pytest.raises(UserError, match=r"000001\.parquet names \.\./first\.png"):
        read({"bytes": None, "path": "../first.png"})
    with pytest.raises(UserError, match="differ in size"):
        read(png(picture(1, 0)[:5]))


def test_a_playlist_in_a_videos_place_is_not_followed(v2):
    (v2 / V2_VIDEO).rename((v2 / V2_VIDEO).with_name("other.mp4"))
    (v2 / V2_VIDEO).write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(UserError, match=r"000001\.mp4 cannot be used"):
        open_data([v2])


def test_the_fingerprint_follows_the_content_and_not_the_place(v2, tmp_path):
    seen = [open_data([v2]).fingerprint()]
    assert open_data([shutil.copytree(v2, tmp_path / "copy")]).fingerprint() == seen[0]
    edit_table(v2 / V2_TABLE, action=lambda old: [old[1], old[0], *old[2:]])
    seen.append(open_data([v2]).fingerprint())
    write_video(v2 / V2_VIDEO, [picture(5, t) for t in range(25)])
    assert len({*seen, open_data([v2]).fingerprint()}) == 3


@pytest.mark.parametrize(
    ("suffix", "revisions"), [("", ["v3.0", "v2.1"]), ("@refs/pr/1", ["refs/pr/1"])]
)
def test_a_hub_address_reaches_the_hub_library(v2, tmp_path, hub, suffix, revisions):
    hub.sets["me/cups", revisions[-1]] = v2
    words = ["data", "import", f"hf://datasets/me/cups{suffix}", "--out", str(tmp_path / "out")]
    app(words, standalone_mode=False)
    assert hub.asked == [("me/cups", revision) for revision in revisions]
    assert_reads_right(open_data([tmp_path / "out"]))


def test_a_hub_address_that_leads_nowhere_is_explained(hub):
    with pytest.raises(UserError, match=f"me/none .*{LocalEntryNotFoundError.__name__}"):
        open_data(["hf://datasets/me/none"])
    with pytest.raises(UserError, match="hf://me/model does not name a data set"):
        open_data(["hf://me/model"])
    assert {name for name, _ in hub.asked} == {"me/none"}


def test_the_hubs_cache_of_links_is_read(v2, tmp_path):
    snapshot = shutil.copytree(v2, tmp_path / "snapshot", copy_function=os.symlink)
    assert_reads_right(open_data([snapshot]))
