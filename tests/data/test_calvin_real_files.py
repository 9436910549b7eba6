"""Pieces of the released data set, with known answers."""

import shutil

import numpy as np
import pytest

from dreamformer import load_policy
from dreamformer.data.importing import import_data
from dreamformer.data.info import data_info
from dreamformer.data.selection import DataChoice
from dreamformer.data.sources import open_data, open_unchecked
from dreamformer.interfaces.policy import Goal
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Label, Origin
from support import SHARED, needs_reference

pytestmark = needs_reference

REAL = SHARED / "real"
WINDOW = REAL / "slider_window"
KEYS = {name: name for name in ("rgb_static", "rgb_gripper", "robot_obs", "scene_obs")}
KEYS["action"] = "rel_actions"


def with_first_frames(index, folder):
    """A real index, with a frame at the start of each episode."""
    folder.mkdir()
    for file in index.iterdir():
        shutil.copyfile(file, folder / file.name)
    for first, _ in np.load(index / "ep_start_end_ids.npy"):
        (folder / f"episode_{first:07d}.npz").symlink_to(WINDOW / "episode_0315660.npz")
    return folder


def test_the_slider_window_imports_without_loss(tmp_path):
    with pytest.raises(UserError, match="--infer-episodes"):
        open_data([WINDOW])
    direct = open_data(str(WINDOW), infer_episodes=True)
    stored = import_data(WINDOW, tmp_path, infer_episodes=True)
    assert stored.index == direct.index
    assert direct.index.origin == Origin(simulator="calvin", renderer="egl", actions="achieved")
    assert direct.index.labels == (
        Label(start=0, stop=65, text="move the door to the left side", task="move_slider_left"),
    )
    files = [np.load(file) for file in sorted(WINDOW.glob("*.npz"))]
    for name, key in KEYS.items():
        expected = np.stack([file[key] for file in files])
        for source in (direct, stored):
            read = source.read(0, 65, [name])[name]
            np.testing.assert_array_equal(read, expected.astype(read.dtype))
    with pytest.raises(UserError, match="same data"):
        open_data([WINDOW, tmp_path], infer_episodes=True)


def test_the_calvin_recipe_trains_and_acts_at_its_full_size(tmp_path):
    import_data(WINDOW, tmp_path / "data", infer_episodes=True)
    changes = (
        "wm.tokenizer_batch_size=2 wm.batch_size=2 wm.steps=4 agent.batch_size=2 agent.steps=4"
    )
    small_language = (
        "language.model=sentence-transformers/paraphrase-MiniLM-L3-v2",
        "language.width=768",
    )
    recipe = RecipeChoice("calvin", [*changes.split(), *small_language])
    world_model = train("wm", tmp_path / "run", recipe, DataChoice([tmp_path / "data"]), previews=0)
    agent = train("agent", tmp_path / "run")
    assert all(world_model.phases.values()) and world_model.parameters > 20e6
    assert {"cloning", "return"} <= agent.metrics.keys()
    policy, frame = load_policy(tmp_path / "run"), dict(np.load(WINDOW / "episode_0315660.npz"))
    carry = policy.instruct(Goal("move the door to the left side"), policy.start(0))
    assert policy.act(frame, carry)[0].shape == (7,)


def test_real_actions_explain_the_next_pose():
    info = data_info(WINDOW, infer_episodes=True)
    assert [finding.kind for finding in info.findings] == ["unknown-scenes"]
    assert (info.ok, info.split, info.subsets["training"].labelled_share) == (True, None, 1)


def test_the_debug_index(tmp_path):
    for subset in ("training", "validation"):
        with_first_frames(REAL / "debug_index" / subset, tmp_path / subset)
    (tmp_path / "training/.hydra").mkdir()
    shutil.copy(REAL / "settings/merged_config.yaml", tmp_path / "training/.hydra")
    info = data_info(tmp_path, check_frames=False)
    assert [subset.scenes for subset in info.subsets.values()] == [{"D": 2771}, {"D": 1675}]
    assert [finding.kind for finding in info.findings] == [
        "missing-frames",
        "missing-frames",
        "erratum",
        "no-labels",
    ]
    assert "358483-361252" in info.findings[0].message


def test_the_abcd_index_with_right_and_wrong_scenes(tmp_path, calvin):
    folder = with_first_frames(REAL / "abcd_index", tmp_path / "training")
    scenes = {"D": (0, 611098), "B": (611099, 1210008), "C": (1210009, 1802437)}
    calvin.scenes(folder, scenes | {"A": (1802438, 2406143)})
    info = data_info(folder, check_frames=False)
    assert (info.frames, info.subsets["training"].episodes) == (2_307_122, 178)
    assert (info.split, info.subsets["training"].scenes["D"]) == ("abcd-d", 512_077)
    assert info.hours == pytest.approx(21.36, abs=0.01)
    calvin.scenes(folder, {"D": (0, 2406143)})
    assert {episode.scene for episode in open_unchecked(folder).index.episodes} == {None}
