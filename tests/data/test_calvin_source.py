import io
import os
import pickle
import shutil
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from numpy.lib import format as npy_format

from dreamformer import registry, testing
from dreamformer.data.sources import open_data, open_unchecked
from dreamformer_schemas.base import UserError

FIELDS = ["rgb_static", "rgb_gripper", "robot_obs", "scene_obs", "action"]
LABELS = "training/lang_annotations/auto_lang_ann.npy"


def episodes(source):
    return [(e.start, e.stop, e.subset, e.scene) for e in source.index.episodes]


def labels(source):
    return [(label.start, label.stop, label.task) for label in source.index.labels]


def kinds(source):
    return [finding.kind for finding in source.findings]


def test_a_root_is_indexed_and_read(root, calvin):
    source = open_data([root])
    assert episodes(source) == [
        (0, 20, "training", "B"),
        (20, 30, "training", "B"),
        (30, 50, "training", "A"),
        (50, 60, "validation", None),
    ]
    assert labels(source) == [(0, 10, "push"), (5, 15, "push"), (35, 45, "lift"), (52, 57, "lift")]
    assert source.index.spec.binary_actions == (6,)
    assert not source.findings
    for place, frame in ((33, calvin.frame(143)), (53, calvin.frame(103, seed=1))):
        read = source.read(place - 1, place + 1, FIELDS)
        np.testing.assert_array_equal(read["rgb_static"][1], frame["rgb_static"], strict=True)
        expected = frame["rel_actions"].astype(np.float32)
        np.testing.assert_array_equal(read["action"][1], expected, strict=True)


def test_one_splits_folder(root, monkeypatch):
    assert len(episodes(open_data([root / "training"]))) == 3
    monkeypatch.chdir(root / "validation")
    assert episodes(open_data(["."])) == [(0, 10, "validation", None)]


def test_the_two_splits_joined_have_the_roots_index(root):
    assert open_data([root / "training", root / "validation"]).index == open_data([root]).index
    with pytest.raises(UserError, match="same data"):
        open_data([root, root / "training"])


@pytest.mark.parametrize(
    "packing",
    [{}, {"top": ""}, {"top": "a/b/", "method": zipfile.ZIP_STORED}, {"offset": 5 << 30}],
    ids=["deflated", "no top folder", "stored", "zip64 offsets"],
)
def test_a_zip_is_the_same_data_as_its_folder(root, calvin, tmp_path, packing):
    zipped = pickle.loads(
        pickle.dumps(open_data([calvin.zip(root, tmp_path / "d.zip", **packing)]))
    )
    assert zipped.index == open_data([root]).index
    assert zipped.fingerprint() == open_data([root]).fingerprint()


def test_a_zip_with_more_than_65535_members(root, calvin, tmp_path):
    path = calvin.zip(root, tmp_path / "d.zip")
    with zipfile.ZipFile(path, "a") as archive:
        for number in range(1000, 67_000):
            archive.writestr(f"any name/training/episode_{number:07d}.npz", b"")
    source = open_data([path])
    assert source.fingerprint() == open_data([root]).fingerprint()
    assert "66,000" in source.findings[0].message


def test_a_zip_of_two_data_sets_is_refused(root, calvin, tmp_path):
    shutil.copytree(root / "training", root / "other/training")
    with pytest.raises(UserError, match="more than one data set"):
        open_data([calvin.zip(root, tmp_path / "d.zip")])


def test_a_zip_cut_anywhere_is_called_truncated(root, calvin, tmp_path):
    path = calvin.zip(root, tmp_path / "d.zip", method=zipfile.ZIP_STORED)
    for size in [*range(path.stat().st_size - 1, 0, -7919), 0]:
        os.truncate(path, size)
        with pytest.raises(UserError, match=r"d\.zip is truncated"):
            open_data([path])


@pytest.mark.parametrize(
    "name",
    [
        LABELS,
        "training/scene_info.npy",
        "training/ep_lens.npy",
        "training/ep_start_end_ids.npy",
        "training/episode_0000101.npz",
    ],
)
def test_random_damage_gives_a_message_or_nothing(root, name):
    rng, original = np.random.default_rng(0), (root / name).read_bytes()
    refused = 0
    for _ in range(40):
        damaged = bytearray(original)
        damaged[rng.integers(min(len(original), 450))] ^= 1 << rng.integers(8)
        (root / name).write_bytes(damaged)
        refused += 1
        with suppress(UserError):
            source = open_data([root])
            source.read(1, 2, FIELDS)
            refused -= not source.findings
    assert refused > 5


def test_the_fingerprint_follows_frames_and_labels(root, calvin, pristine_root):
    prints = [open_data([pristine_root]).fingerprint()]
    assert open_data([root]).fingerprint() == prints[0]
    np.savez(root / "training/episode_0000111.npz", **calvin.frame(111, seed=5))
    prints.append(open_data([root]).fingerprint())
    calvin.labels(root / "training/lang_annotations", [(100, 109, "other")])
    assert len({*prints, open_data([root]).fingerprint()}) == 3


@pytest.mark.parametrize("folder", ["lang_clip_ViTB32", "."])
def test_labels_in_another_folder(root, pristine_root, folder):
    (root / "training" / folder).mkdir(exist_ok=True)
    (root / LABELS).rename(root / "training" / folder / "auto_lang_ann.npy")
    assert open_data([root]).index == open_data([pristine_root]).index


def test_label_folders_that_disagree_are_refused_until_the_old_one_is_gone(root, calvin):
    corrected = [(145, 154, "lift blue"), (100, 109, "push"), (105, 114, "push")]
    calvin.labels(root / "training/lang_BERT", corrected)
    calvin.labels(root / "training/lang_clip", corrected[::-1])
    with pytest.raises(UserError, match=r"lang_annotations/.* and lang_BERT/.* move lang_annot"):
        open_data([root])
    shutil.rmtree(root / "training/lang_annotations")
    assert (35, 45, "lift blue") in labels(source := open_data([root]))
    assert not source.findings


def test_a_damaged_second_label_file_is_passed_over_for_a_third(root, calvin):
    (root / "training/lang_BERT").mkdir()
    (root / "training/lang_BERT/auto_lang_ann.npy").touch()
    assert kinds(open_data([root])) == ["label-file"]
    calvin.labels(root / "training/lang_clip", [(100, 109, "other")])
    assert kinds(open_unchecked(root)) == ["label-file", "label-conflict"]


@pytest.mark.parametrize("module", [b"numpy.core", b"numpy._core"])
def test_labels_of_numpy_1_and_2_as_arrays_with_no_embeddings(root, module):
    language = {"ann": np.array(["öffne"]), "task": [np.str_("open")]}
    content = np.array({"language": language, "info": {"indx": np.array([[101, 104]])}})
    with (root / LABELS).open("wb") as file:
        npy_format.write_array_header_1_0(file, npy_format.header_data_from_array_1_0(content))
        file.write(pickle.dumps(content, protocol=3).replace(b"numpy._core", module))
    label = open_data([root]).index.labels[0]
    assert (label.start, label.stop, label.text, label.task) == (1, 5, "öffne", "open")


def test_no_labels_no_scenes_and_stray_frames(root):
    shutil.rmtree(root / "training/lang_annotations")
    (root / "training/scene_info.npy").unlink()
    shutil.copy(root / "training/episode_0000100.npz", root / "training/episode_0000099.npz")
    source = open_data([root / "training"])
    assert (source.index.frames, labels(source), kinds(source)) == (50, [], ["stray-frames"])
    assert {episode.scene for episode in source.index.episodes} == {None}


def test_a_subset_with_the_full_label_file_and_index(root, calvin):
    calvin.labels(
        root / "training/lang_annotations", [(3, 9, "a"), (115, 124, "b"), (121, 129, "c")]
    )
    for number in range(140, 160):
        (root / f"training/episode_{number:07d}.npz").unlink()
    source = open_data([root / "training"])
    assert labels(source) == [(21, 30, "c")]
    assert kinds(source) == ["absent-episodes", "absent-labels"]


def test_missing_frames_are_refused_unless_episodes_are_inferred(root):
    for number in (110, 111, 112):
        (root / f"training/episode_{number:07d}.npz").unlink()
    with pytest.raises(UserError, match=r"episode_0000110\.npz: 110-112.*--infer-episodes"):
        open_data([root])
    source = open_data([root / "training"], infer_episodes=True)
    assert [stop - start for start, stop, *_ in episodes(source)] == [10, 7, 10, 20]


def test_loose_frames_need_the_flag(root):
    (root / "training/ep_start_end_ids.npy").unlink()
    with pytest.raises(UserError, match="--infer-episodes"):
        open_data([root])
    source = open_data([root / "training"], infer_episodes=True)
    assert episodes(source) == [(0, 30, "training", "B"), (30, 50, "training", "A")]


@pytest.mark.parametrize("rows", [[[100, 119], [110, 129]], [[119, 100]], [1, 2, 3], [[0.5, 9]]])
def test_an_impossible_index_is_named(root, rows):
    np.save(root / "training/ep_start_end_ids.npy", rows)
    with pytest.raises(UserError, match=r"ep_start_end_ids\.npy cannot be used"):
        open_data([root])


def test_a_repack_with_fewer_keys(tmp_path, calvin):
    frame = calvin.frame(0, sizes=(64, 64))
    del frame["scene_obs"]
    np.savez_compressed(tmp_path / "episode_000007.npz", **frame)
    index = open_data([tmp_path], infer_episodes=True).index
    assert index.spec.cameras == {"rgb_static": (64, 64), "rgb_gripper": (64, 64)}
    assert index.spec.vectors == {"robot_obs": 15}
    assert index.origin.rendered_at == {"rgb_static": (200, 200), "rgb_gripper": (84, 84)}


@pytest.mark.parametrize(
    "scenes",
    [
        {"A": (0, 611098)},
        {
            "A": (0, 611098),
            "B": (611099, 1210008),
            "C": (1210009, 1802437),
            "D": (1802438, 2406143),
        },
    ],
)
def test_the_known_wrong_scene_files_claim_no_scene(root, calvin, scenes):
    calvin.scenes(root / "training", scenes)
    source = open_data([root])
    assert {episode.scene for episode in source.index.episodes} == {None}
    assert kinds(source) == ["erratum"]
    assert "move lang_annotations" in source.findings[0].message


def test_an_episode_across_two_scenes_has_none(root, calvin):
    calvin.scenes(root / "training", {"A": (100, 109), "B": (110, 150)})
    assert [scene for *_, scene in episodes(open_data([root]))] == [None, "B", None, None]


def test_the_old_controller_setting_is_noted(root):
    (root / "training/.hydra").mkdir()
    (root / "training/.hydra/merged_config.yaml").write_text("robot:\n  use_nullspace: false\n")
    assert "use_nullspace" in open_data([root]).findings[0].message


@pytest.mark.parametrize("name", [LABELS, "training/scene_info.npy"])
def test_a_pickle_runs_no_code(root, tmp_path, name):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(root / name, {"language": Payload()})
    with pytest.raises(UserError, match=r"\.npy cannot be used: it would run posix\.mkdir"):
        open_data([root])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("put", [b"r" + (10**7).to_bytes(4, "little"), b"p10000000\n"])
def test_a_pickle_that_claims_a_vast_memo_is_refused(root, put):
    with (root / LABELS).open("wb") as file:
        npy_format.write_array_header_1_0(file, npy_format.header_data_from_array_1_0(np.array({})))
        file.write(b"\x80\x03}" + put + b".")
    with pytest.raises(UserError, match="the number 10,000,000"):
        open_data([root])


def test_a_header_that_claims_gigabytes_is_refused(root, calvin):
    header = io.BytesIO()
    claim = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 10**6, 3)}
    npy_format.write_array_header_1_0(header, claim)
    frame = calvin.frame(100)
    del frame["rgb_static"]
    np.savez(root / "training/episode_0000100.npz", **frame)
    with zipfile.ZipFile(root / "training/episode_0000100.npz", "a") as npz:
        npz.writestr("rgb_static.npy", header.getvalue())
    with pytest.raises(UserError, match=r"0000100\.npz .* claims 3,000,000,000,000 bytes"):
        open_data([root]).read(0, 1, FIELDS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rgb_static": np.zeros((5, 5, 3), np.uint8)}, "rgb_static has shape"),
        ({"rgb_static": np.zeros((12, 12, 3))}, "not uint8"),
        ({"robot_obs": np.full(15, np.nan)}, "robot_obs is not finite"),
        ({"robot_obs": np.array([{}])}, "not numbers"),
    ],
)
def test_an_odd_first_frame_is_the_one_named(root, calvin, change, message):
    np.savez(root / "training/episode_0000100.npz", **calvin.frame(100) | change)
    source = open_unchecked(root)
    assert len(source.read(1, 20, FIELDS)["action"]) == 19
    with pytest.raises(UserError, match=rf"0000100\.npz cannot be read: .*{message}"):
        source.read(0, 20, FIELDS)


def test_the_format_keeps_the_contract(pristine_root):
    testing.check_data_format(registry.configure("data_format", "calvin"), pristine_root)


def test_the_contract_catches_a_source_that_hands_out_its_own_arrays(pristine_root, monkeypatch):
    source, kept = type(open_data([pristine_root])), {}
    read = source.read
    monkeypatch.setattr(source, "read", lambda *given: kept.setdefault(given[1:3], read(*given)))
    monkeypatch.setattr(source, "fingerprint", lambda _: "")
    with pytest.raises(AssertionError, match="the caller's"):
        testing.check_data_format(registry.configure("data_format", "calvin"), pristine_root)
