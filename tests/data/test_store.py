import json
import os
import pickle
import shutil
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dreamformer.data.episode_files import NewEpisode, write_episode
from dreamformer.data.identity import content_hash
from dreamformer.data.info import data_info
from dreamformer.data.sources import open_data
from dreamformer.data.store import episode_folder, field_file
from dreamformer.data.writer import new_store, write_store
from dreamformer.interfaces.data_source import fields_of
from dreamformer.runtime.files import write_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataIndex, DataSpec, Episode, Label, Origin
from dreamformer_schemas.store import StoreManifest, StorePlan
from support import ROOT, SHARED, needs_reference

SPEC = DataSpec(cameras={"top": (6, 10)}, vectors={"arm": 3}, action_size=4, binary_actions=(3,))
FIELDS = list(fields_of(SPEC))

specs = st.builds(
    DataSpec,
    cameras=st.dictionaries(
        st.sampled_from(["a", "b.c"]), st.tuples(st.integers(1, 40), st.integers(1, 40))
    ),
    vectors=st.dictionaries(st.sampled_from(["v", "w-1"]), st.integers(1, 9)),
    action_size=st.integers(1, 9),
)


def frames(length, seed=0, spec=SPEC):
    rng = np.random.default_rng(seed)
    made = {
        name: rng.integers(256, size=(length, *field.shape), dtype=np.uint8)
        if name in spec.cameras
        else rng.uniform(-1, 1, (length, *field.shape))
        for name, field in fields_of(spec).items()
    }
    made["action"][:, list(spec.binary_actions)] = 1
    return made


def store(path, seeds=(0, 1), spec=SPEC, origin=None, validation=()):
    with new_store(path, spec, origin) as writer:
        for seed in seeds:
            label = Label(start=2, stop=6, text=f"seed {seed}")
            subset = "validation" if seed in validation else "training"
            writer.add(frames(10, seed, spec), [label], subset=subset)
    return path


def snapshot(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@given(specs, st.lists(st.integers(1, 30), min_size=1, max_size=3), st.data())
def test_any_window_reads_back_as_written(spec, lengths, data):
    with tempfile.TemporaryDirectory() as folder:
        written = [frames(length, seed, spec) for seed, length in enumerate(lengths)]
        with new_store(folder, spec) as writer:
            for episode in written:
                writer.add(episode)
        source = open_data([folder])
        assert fields_of(source.index.spec) == fields_of(spec)
        assert [e.stop - e.start for e in source.index.episodes] == lengths
        for episode, expected in zip(source.index.episodes, written, strict=True):
            start = data.draw(st.integers(0, episode.stop - episode.start - 1))
            stop = data.draw(st.integers(start + 1, episode.stop - episode.start))
            read = source.read(episode.start + start, episode.start + stop, list(expected))
            for name, field in fields_of(spec).items():
                wanted = expected[name][start:stop].astype(field.dtype)
                np.testing.assert_array_equal(read[name], wanted, strict=True)
                assert read[name].flags.writeable


@given(st.sets(st.integers(1, 19)))
def test_an_episode_is_the_same_however_it_is_cut_into_pieces(cuts):
    whole, edges = frames(20), [0, *sorted(cuts), 20]
    pieces = [
        {name: values[edges[i] : edges[i + 1]] for name, values in whole.items()}
        for i in range(len(edges) - 1)
    ]
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        expected = write_episode(Path(one), SPEC, NewEpisode([whole]), "")
        assert write_episode(Path(other), SPEC, NewEpisode(pieces), "") == expected


@given(st.sampled_from(FIELDS), st.integers(0, 9))
def test_the_fingerprint_sees_any_one_frame(name, row):
    changed = frames(10)
    changed[name][row, 0] = 0
    with tempfile.TemporaryDirectory() as folder:
        for place, episode in (("a", frames(10)), ("b", changed)):
            with new_store(Path(folder, place), SPEC) as writer:
                writer.add(episode)
        assert len({open_data([Path(folder, place)]).fingerprint() for place in "ab"}) == 2


def test_a_copy_has_the_same_fingerprint_and_pickles(tmp_path):
    original = open_data([store(tmp_path / "a")])
    copy = open_data([shutil.copytree(tmp_path / "a", tmp_path / "é b")])
    assert pickle.loads(pickle.dumps(copy)).fingerprint() == original.fingerprint()


@pytest.mark.parametrize("window", [(8, 12), (-1, 3), (19, 21), (4, 4), (20, 21)])
def test_a_window_must_lie_in_one_episode(tmp_path, window):
    with pytest.raises(IndexError):
        open_data([store(tmp_path)]).read(*window, FIELDS)


def test_threads_read_at_once_and_hold_no_handles_or_maps(tmp_path):
    source = open_data([store(tmp_path, range(30))])
    handles = len(list(Path("/proc/self/fd").iterdir()))
    with ThreadPoolExecutor(8) as pool:
        read = list(pool.map(lambda n: source.read(n * 10, n * 10 + 10, FIELDS), [*range(30)] * 9))
    for place, window in enumerate(read):
        np.testing.assert_array_equal(window["top"], frames(10, place % 30)["top"])
    assert len(list(Path("/proc/self/fd").iterdir())) <= handles
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


@needs_reference
def test_memory_stays_flat_with_an_index_the_size_of_abcd(tmp_path):
    spec = DataSpec(cameras={"top": (64, 64)}, action_size=7)
    stops = np.cumsum(np.load(SHARED / "real/abcd_index/ep_lens.npy")).tolist()
    episodes = [Episode(start=a, stop=b) for a, b in zip([0, *stops], stops, strict=False)]
    for number, episode in enumerate(episodes):
        episode_folder(tmp_path, number).mkdir(parents=True)
        for name, field in fields_of(spec).items():
            with field_file(episode_folder(tmp_path, number), name).open("wb") as file:
                file.truncate((episode.stop - episode.start) * field.nbytes)
    index = DataIndex(spec=spec, origin=Origin(), episodes=tuple(episodes))
    sums = ({},) * 178
    manifest = StoreManifest(
        fingerprint=content_hash(index, sums), frame_rate=30, index=index, checksums=sums
    )
    write_json(tmp_path / "store.json", manifest)
    tracemalloc.start()
    source = open_data([tmp_path])
    for episode in episodes:
        assert source.read(episode.stop - 16, episode.stop, ["top"])["top"].shape[0] == 16
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert source.index.frames == 2_307_122
    assert peak < source.index.frames  # less than a byte for each frame


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"top": np.zeros((10, 10, 6, 3), np.uint8)}, r"top has shape .* \(T, 6, 10, 3\)"),
        ({"top": np.zeros((10, 6, 10, 3))}, "top is float64"),
        ({"arm": np.zeros((9, 3))}, "one row for each frame"),
        ({"arm": [[1, 2, 3], [1]]}, "differ in shape"),
        ({"arm": np.full((10, 3), "a")}, "real numbers"),
        ({"arm": np.r_[np.zeros((4, 3)), np.full((6, 3), np.nan)]}, "arm is not finite at frame 4"),
        ({"arm": np.full((10, 3), 1e300)}, "not finite"),
        ({"action": np.full((10, 4), 2)}, "is 2, but is a switch between -1 and 1"),
        ({"action": np.zeros((10, 4))}, "binary"),
        ({"depth": np.zeros(10)}, "depth"),
        (frames(0), "no frames"),
    ],
)
def test_a_bad_episode_is_refused_and_the_writer_goes_on(tmp_path, change, message):
    with new_store(tmp_path, SPEC) as writer:
        with pytest.raises(UserError, match=message):
            writer.add(frames(10) | change)
        writer.add(frames(7))
    assert open_data([tmp_path]).index.frames == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [Label(start=5, stop=11, text="late")]}, "late"),
        ({"scene": "kitchen"}, "capital letter"),
        ({"subset": "test"}, "validation"),
    ],
)
def test_bad_episode_facts_are_refused(tmp_path, options, message):
    with pytest.raises(UserError, match=message), new_store(tmp_path, SPEC) as writer:
        writer.add(frames(10), **options)
    store(
        tmp_path, spec=DataSpec(cameras={}, action_size=1)
    )  # nothing was kept, so nothing clashes


@pytest.mark.parametrize("name", ["../up", "action", "Action", ""])
def test_a_field_name_must_make_a_file_of_its_own(tmp_path, name):
    with pytest.raises(UserError, match="cannot be stored"):
        store(tmp_path / "out", spec=DataSpec(cameras={name: (2, 2)}, action_size=1))
    assert not list(tmp_path.iterdir())


def test_an_interrupted_writer_resumes_only_with_the_same_data(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_store(tmp_path / "a", SPEC) as writer:
        writer.add(frames(10), [Label(start=2, stop=6, text="seed 0")])
        raise KeyboardInterrupt
    with pytest.raises(UserError, match="unfinished"):
        open_data([tmp_path / "a"])
    with pytest.raises(UserError, match="episode 0 differs"):
        store(tmp_path / "a", seeds=(5, 1))
    with pytest.raises(UserError, match=r"unfinished .* origin\.renderer"):
        store(tmp_path / "a", origin=Origin(renderer="egl"))
    resumed, unbroken = (open_data([store(tmp_path / name)]) for name in "ab")
    assert resumed.fingerprint() == unbroken.fingerprint()


@pytest.mark.parametrize("seeds", [(0,), (0, 2), (0, 1, 2)])
def test_a_finished_store_never_changes(tmp_path, seeds):
    before = snapshot(store(tmp_path))
    with pytest.raises(UserError, match="new folder"):
        store(tmp_path, seeds)
    assert snapshot(store(tmp_path)) == before


def test_a_folder_that_we_did_not_make_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("years")
    for out in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(UserError, match="is not a store"):
            store(out)
    assert snapshot(tmp_path) == {tmp_path / "thesis.txt": b"years"}


def test_a_store_too_large_for_the_disk_is_refused_before_it_begins(tmp_path):
    with pytest.raises(UserError, match=r"frames need .* is free"):
        write_store(tmp_path / "out", StorePlan(spec=SPEC, origin=Origin()), [10**15], print)
    assert not (tmp_path / "out").exists()


def test_a_newer_version_is_refused_by_name(tmp_path):
    manifest = store(tmp_path) / "store.json"
    manifest.write_text(json.dumps({"version": 7, "new": "layout"}))
    with pytest.raises(UserError, match="format version 7"):
        open_data([tmp_path])


def test_a_truncated_file_is_named_at_opening_and_at_reading(tmp_path):
    source = open_data([store(tmp_path)])
    os.truncate(tmp_path / "episodes/000001/top.bin", 500)
    for attempt in (lambda: open_data([tmp_path]), lambda: source.read(10, 20, FIELDS)):
        with pytest.raises(UserError, match=r"000001/top\.bin is truncated"):
            attempt()


def test_info_reports_every_damaged_file_of_a_store(tmp_path):
    store(tmp_path, range(4))
    os.truncate(tmp_path / "episodes/000000/top.bin", 500)
    (tmp_path / "episodes/000001/arm.bin").unlink()
    (tmp_path / "episodes/000003/top.bin").write_bytes(bytes(1800))
    manifest = tmp_path / "store.json"
    manifest.write_text(manifest.read_text().replace("seed 2", "edited"))
    info = data_info(tmp_path, workers=1)
    assert not info.ok
    assert {f.episode for f in info.findings if f.severity == "fault"} == {None, 0, 1, 3}
    assert any("frames 2-9 of episode 0" in finding.message for finding in info.findings)


def test_joined_sources_follow_one_another_and_share_validation(tmp_path):
    first = store(tmp_path / "a", (0, 9), validation=[9])
    second = store(tmp_path / "b", (9, 2), validation=[9])
    joined = open_data([first, second])
    assert [(x.start, x.text) for x in joined.index.labels] == [
        (2, "seed 0"),
        (12, "seed 9"),
        (22, "seed 2"),
    ]
    np.testing.assert_array_equal(joined.read(23, 27, ["top"])["top"], frames(10, 2)["top"][3:7])
    assert joined.fingerprint() not in {open_data([p]).fingerprint() for p in (first, second)}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"seeds": (0, 1)}, "are the same data"),
        ({"seeds": (5, 1)}, "some of the same data"),
        ({"seeds": (5, 1), "validation": [1]}, "some of the same data"),
        ({"origin": Origin(actions="achieved")}, r'origin\.actions is "commanded" .* "achieved"'),
        ({"spec": SPEC.model_copy(update={"cameras": {"top": (4, 4)}})}, r"spec\.cameras\.top"),
    ],
)
def test_sources_that_differ_or_repeat_are_not_joined(tmp_path, other, message):
    with pytest.raises(UserError, match=message):
        open_data([store(tmp_path / "a"), store(tmp_path / "b", **other)])


def test_what_is_not_data_is_named(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        open_data([tmp_path / "absent"])
    with pytest.raises(UserError, match="neither a store nor"):
        open_data([tmp_path])


def test_a_store_of_version_1_always_opens():
    path = Path(__file__).with_name("store_v1")
    source = open_data([path])
    read = source.read(1, 3, ["top", "arm", "action"])
    assert read["top"].ravel().tolist() == list(range(12, 36))
    assert (read["arm"].tolist(), read["action"].tolist()) == ([[2, 3], [4, 5]], [[0.5], [1]])
    assert source.index.labels == (Label(start=1, stop=3, text="wave", task="wave"),)
    assert source.check(0, {}) == []  # its checksums and fingerprint still come out the same


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    example = (ROOT / "docs/data.md").read_text().split("```python")[1].partition("```")[0]
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    assert names["window"]["top"].shape == (16, 48, 64, 3)
