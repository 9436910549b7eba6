"""Data in CALVIN's layout that is not what CALVIN released."""

import numpy as np
import pytest

from dreamformer.data.episode_files import NewEpisode
from dreamformer.data.importing import import_data
from dreamformer.data.info import data_info
from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.data.sources import open_data
from dreamformer.data.writer import write_store
from dreamformer_plugins.calvin.dataset import errata
from dreamformer_plugins.calvin.robot import SPEC
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Origin
from dreamformer_schemas.store import StorePlan

pytestmark = pytest.mark.usefixtures("in_process")


def rewrite(calvin, folder, numbers, change):
    for number in numbers:
        np.savez(folder / f"episode_{number:07d}.npz", **calvin.frame(number) | change(number))


def for_training(path, inherited=None, **choice):
    return choose_data(path.parent, DataChoice([path], **choice), inherited)[1]


def action(calvin, number):
    return calvin.frame(number)["rel_actions"]


MISTAKES = {
    "shifted: each is the motion of 1 frame.* later": lambda c, n: action(c, n + 1),
    "shifted: each is the motion of 2 frame.* earlier": lambda c, n: action(c, n - 2),
    "absolute poses": lambda c, n: c.robot(n + 1)[[0, 1, 2, 3, 4, 5, 14]],
    "rescaled, to 0.02 times": lambda c, n: action(c, n) * ([0.02] * 3 + [0.05] * 3 + [1]),
    "gripper's are recoded": lambda c, n: np.r_[action(c, n)[:6], action(c, n)[6] > 0],
    "may be commands": lambda c, n: np.random.default_rng(n).uniform(-1, 1, 7),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_wrong_actions_are_refused_with_their_cause_on_every_way_in(calvin, root, tmp_path, cause):
    mistake = MISTAKES[cause]
    rewrite(
        calvin, root / "training", range(140, 160), lambda n: {"rel_actions": mistake(calvin, n)}
    )
    for attempt in (lambda: for_training(root), lambda: import_data(root, tmp_path / "out")):
        with pytest.raises(UserError, match=f"{cause}.*--trust-actions"):
            attempt()
    assert not (tmp_path / "out").exists()
    assert import_data(root, tmp_path / "out", episodes="0-1").index.frames == 30


@pytest.fixture
def shifted(calvin, root):
    later = range(100, 120)
    rewrite(calvin, root / "training", later, lambda n: {"rel_actions": action(calvin, n + 1)})
    return root


def test_the_user_may_insist_and_does_so_once(shifted, tmp_path):
    assert not data_info(shifted, workers=1).ok
    import_data(shifted, tmp_path / "out", trust_actions=True)
    assert for_training(tmp_path / "out").training_frames == 50
    assert data_info(tmp_path / "out", workers=1).ok
    import_data(tmp_path / "out", tmp_path / "smaller", resize=["4"])
    begun = for_training(shifted, trust_actions=True)
    assert for_training(shifted, begun) == begun


def test_a_store_that_was_imported_unchecked_is_refused_too(shifted, tmp_path):
    source = open_data([shifted])
    plan = StorePlan(spec=source.index.spec, origin=source.index.origin)
    episode = NewEpisode([source.read(0, 20, list(source.layout()))])
    write_store(tmp_path / "old", plan, [20], lambda: lambda _: episode)
    with pytest.raises(UserError, match="shifted"):
        for_training(tmp_path / "old")


def test_calvins_frames_carry_its_action_names_and_sensors(root):
    spec = open_data([root]).index.spec
    assert (spec.actions, spec.sensors) == (SPEC.actions, ("robot_obs",))


def test_another_robot_is_not_called_calvin(calvin, tmp_path):
    folder = calvin.split(tmp_path / "training", [(0, 29)])
    joints = 50 * np.sin(np.arange(32)[:, None] / [5, 6, 7, 8])
    rewrite(
        calvin, folder, range(30), lambda n: {"robot_obs": joints[n], "rel_actions": joints[n + 1]}
    )
    info = data_info(folder, workers=1)
    assert (info.ok, info.origin) == (True, Origin())
    assert "robot_obs has 4 values, and CALVIN's has 15" in info.findings[0].message
    record = for_training(folder)
    assert record.origin == Origin()
    assert [each.kind for each in record.spec.actions] == ["absolute"] * 4


def test_a_run_that_version_1_began_on_another_robot_still_knows_its_data(calvin, tmp_path):
    folder = calvin.split(tmp_path / "training", [(0, 9)])
    rewrite(calvin, folder, range(10), lambda n: {"robot_obs": np.zeros(7)})
    released = "8c841d104c60a4991cb1d4f8ce93ceb77b99b30ab37236db9877606bc994387a"
    assert open_data([folder]).fingerprint() == released


@pytest.mark.parametrize(
    ("scene", "task", "entry", "remark"),
    [
        ("D", "lift_red_block_table", 14, "the red block does not move"),
        ("D", "lift_blue_block_table", 14, None),
        ("C", "lift_red_block_table", 14, None),
        ("A", "rotate_red_block_left", 23, None),
        (None, "lift_red_block_table", 14, None),
        (None, "place_in_drawer", 1, "no block moves"),
        ("D", "open_drawer", 0, "the drawer does not change"),
        ("D", "open_drawer", 1, None),
        ("D", "move_slider_left", 1, "the slider does not change"),
        ("D", "turn_on_led", 4, "the LED does not change"),
        ("D", "turn_off_lightbulb", 4, None),
    ],
)
def test_a_label_whose_subject_stays_still_is_remarked(
    calvin, tmp_path, scene, task, entry, remark
):
    scenes = scene and {scene: (0, 9)}
    folder = calvin.split(tmp_path / "training", [(0, 9)], scenes, [(2, 8, task)])
    rewrite(calvin, folder, range(10), lambda n: {"scene_obs": np.eye(24)[entry] * n / 20})
    found = import_data(folder, tmp_path / "out").findings
    assert [remark in f.message for f in found if f.kind == "still-label"] == [True] * bool(remark)


def test_an_archive_with_the_labels_from_before_the_correction_is_refused(
    calvin, tmp_path, monkeypatch
):
    monkeypatch.setitem(errata.RELEASED_SCENES, 20, {"A": (0, 20)})
    folder = calvin.split(tmp_path / "training", [(0, 19)], {"D": (0, 19)})
    rewrite(calvin, folder, range(20), lambda n: {"scene_obs": np.eye(24)[8] * n / 20})
    starts = range(0, 20, 5)  # the first block rises, which is the pink one in A and the red in D
    calvin.labels(folder / "lang_annotations", [(n, n + 4, "lift_red_block_table") for n in starts])
    with pytest.raises(UserError, match=r"4 of 4 sampled labels .* before 16 September 2022"):
        for_training(folder)
    calvin.labels(
        folder / "lang_annotations", [(n, n + 4, "lift_pink_block_table") for n in starts]
    )
    assert for_training(folder).scenes is None


def test_an_import_of_only_the_labelled_frames(root, tmp_path, caplog):
    with caplog.at_level("INFO"):
        store = import_data(root, tmp_path / "out", labelled_only=True, fields=["robot_obs"])
    assert "30 frames need" in caplog.text
    whole, index = open_data([root]), store.index
    assert [(e.stop - e.start, e.scene, e.subset[0]) for e in index.episodes] == [
        (15, "B", "t"),
        (10, "A", "t"),
        (5, None, "v"),
    ]
    assert list(store.layout()) == ["rgb_static", "rgb_gripper", "robot_obs", "action"]
    for ours, theirs in zip(index.labels, whole.index.labels, strict=True):
        assert ours.text == theirs.text
        for name, values in store.read(ours.start, ours.stop, list(store.layout())).items():
            assert (values == whole.read(theirs.start, theirs.stop, [name])[name]).all()
    with pytest.raises(UserError, match="leaves nothing"):
        import_data(root, tmp_path / "none", labelled_only=True, episodes="1-1")


def test_labels_apart_become_episodes_apart_and_each_is_checked(calvin, tmp_path):
    folder = calvin.split(tmp_path / "training", [(0, 29)], labels=[(2, 6, "a"), (20, 27, "b")])
    rewrite(calvin, folder, [10, 22], lambda n: {"rel_actions": -action(calvin, n)})
    store = import_data(folder, tmp_path / "out", labelled_only=True)
    assert [e.stop - e.start for e in store.index.episodes] == [5, 8]
    (warning,) = store.findings
    assert "1 of the 11 actions" in warning.message and "0000022" in warning.message
