"""Training and scoring in CALVIN's simulator, through the real command."""

import os
from pathlib import Path

import numpy as np
import pytest

from dreamformer_plugins.calvin import CalvinModel
from dreamformer_plugins.calvin.chains import official_chains
from dreamformer_plugins.calvin.real import environment
from support import SHARED, fails, needs_calvin, needs_reference, succeeds

pytestmark = needs_calvin
BRIEFLY = ("--chains", 1, "--set", "eval.steps=3", "--set", "eval.videos=0", "--workers", 1)


def train(run, *data):
    succeeds("train", "wm", "--recipe", "tiny", "--steps", 2, "--run", run, "--data", *data)
    succeeds("train", "agent", "--steps", 2, "--run", run)
    return run


@pytest.fixture(scope="module")
def released_run(tmp_path_factory):
    """Trained on 65 frames of the released data."""
    window = SHARED / "real" / "slider_window"
    return train(tmp_path_factory.mktemp("released"), window, "--infer-episodes")


@needs_reference
def test_a_run_on_released_frames_is_scored_under_egl(released_run):
    result = succeeds("eval", "--run", released_run, *BRIEFLY)
    assert (result["simulator"], result["renderer"]) == ("calvin", "egl")
    assert result["renderer_error"] < 3
    assert len(result["simulator_version"]) == 40
    assert not result["standard"]


@needs_reference
def test_tiny_renderer_is_refused_unless_the_user_insists(released_run):
    command = ("eval", "--run", released_run, "--renderer", "tiny", *BRIEFLY)
    assert "--allow-renderer-mismatch" in fails(*command)
    result = succeeds(*command, "--allow-renderer-mismatch")
    assert result["renderer_error"] > 15
    assert any("renderer" in reason for reason in result["reasons"])


@needs_reference
def test_the_desk_is_never_substituted(released_run):
    assert "CALVIN_ROOT" in fails("eval", "--run", released_run, *BRIEFLY, env={"CALVIN_ROOT": ""})


@needs_reference
def test_a_run_drives_calvins_own_environment(released_run):
    model = CalvinModel(released_run, device="cpu")
    root = Path(os.environ["CALVIN_ROOT"]).resolve()
    env = environment.open_environment(environment.configure(root, "D", egl=False))
    try:
        seen, actions = [env.reset(**official_chains()[0].start)], []
        for _ in range(5):
            action = model.step(seen[-1], "open the drawer")
            actions.append(action.copy())
            seen.append(env.step(action)[0])
    finally:
        environment.close_environment(env)
    assert [obs["robot_obs"][-1] for obs in seen[1:]] == [action[-1] for action in actions]
    assert np.abs(actions).max() <= 1
    model.reset()
    np.testing.assert_array_equal(
        [model.step(obs, "open the drawer") for obs in seen[:-1]], actions
    )


def test_play_collected_there_trains_both_stages_and_is_scored_there(tmp_path):
    play = tmp_path / "play"
    succeeds(
        *("data", "collect", "--sim", "calvin", "--recipe", "tiny", "--split", "d-d"),
        *("--frames", 160, "--set", "collect.validation_frames=0", "--out", play),
    )
    result = succeeds("eval", "--run", train(tmp_path / "run", play), "--split", "d-d", *BRIEFLY)
    assert (result["simulator"], result["renderer"], result["split"]) == ("calvin", "egl", "d-d")
    assert result["renderer_error"] < 3
    assert [chain["steps"] for chain in result["chains"]] == [[3]]


def test_the_script_needs_no_pictures_and_no_particular_worker_count(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import pybullet\ndel pybullet.getCameraImage\n")
    blind = {"PYTHONPATH": str(tmp_path), "__EGL_VENDOR_LIBRARY_DIRS": str(tmp_path)}
    command = ("eval", "--sim", "calvin", "--policy", "scripted", "--chains", 4)
    one, two = (
        succeeds(*command, "--workers", count, "--run", tmp_path / f"on-{count}", env=blind)
        for count in (1, 2)
    )
    assert one["chains"] == two["chains"]
    assert one["renderer"] is None
    assert one["avg_seq_len"] >= 3
