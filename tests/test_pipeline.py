"""The commands one after another, as a newcomer runs them."""

import base64
import json
import re
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import toys
from dreamformer.data.selection import DataChoice
from dreamformer.data.sources import open_data
from dreamformer.dream import DreamSettings, dream
from dreamformer.dreaming.prediction import predict
from dreamformer.evaluation.report import write_report
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError
from support import SHARED, fails_here, needs_reference, succeeds, succeeds_here


def test_quickstart_goes_from_an_empty_folder_to_a_score_and_a_page(tmp_path):
    result = succeeds("quickstart", "--recipe", "tiny", "--workers", 1, cwd=tmp_path)
    assert (result["simulator"], result["split"], result["standard"]) == ("desk", "abc-d", False)
    assert len(result["chains"]) == 2 and result["videos"]
    assert result["avg_seq_len"] == np.mean([chain["score"] for chain in result["chains"]])

    run = shutil.move(tmp_path / "runs" / "default", tmp_path / "<b>é & moved")
    assert succeeds_here("eval", "--run", run, "--split", "task_ABC_D") == result
    assert "abc-d" in fails_here("eval", "--run", run, "--split", "d-d")
    assert succeeds_here("quickstart", "--recipe", "tiny", "--run", run) == result

    page = write_report(run).read_text(encoding="utf-8")
    assert "&lt;b&gt;é &amp; moved" in page and "<b>" not in page
    assert f"<strong>{result['avg_seq_len']:.2f}</strong>" in page
    sources = re.findall(r'src="data:([\w/]+);base64,([^"]*)"', page)
    assert [kind for kind, _ in sources] == ["video/mp4"] * len(result["videos"]) + ["image/png"]
    assert base64.b64decode(sources[-1][1]) == next(run.glob("dreams/*.png")).read_bytes()
    assert len(re.findall('src=|href="(?!#)', page)) == len(sources)


def test_a_dream_sees_its_context_and_the_actions_but_no_later_frame(tmp_path):
    data, model = toys.write_play(tmp_path / "play"), toys.world_model(toys.tiny())
    frames = {name: values[None] for name, values in data.read(0, 20, ["eye", "action"]).items()}
    dreamt = predict(model, frames, context=4)["eye"]
    assert dreamt.shape == frames["eye"].shape and dreamt.dtype == np.uint8
    frames["eye"][:, 4:] = 0
    assert np.array_equal(predict(model, frames, context=4)["eye"], dreamt)
    frames["action"][:, 9:] *= -1000
    steered = predict(model, frames, context=4)["eye"]
    assert np.array_equal(steered[:, :10], dreamt[:, :10]) and (steered != dreamt).any()


@needs_reference
def test_real_calvin_frames_train_both_stages_and_dream(tmp_path):
    frames = SHARED / "real" / "slider_window"
    arguments = "train", "wm", "--run", tmp_path, "--recipe", "tiny", "--data", frames
    assert "--infer-episodes" in fails_here(*arguments)
    choice = DataChoice([frames], infer_episodes=True)
    train("wm", tmp_path, RecipeChoice("tiny", steps=2), choice, device="cpu")
    assert train("agent", tmp_path, RecipeChoice(steps=2), device="cpu").metrics["reward"] > 0
    record = json.loads((tmp_path / "agent" / "stage.json").read_text())["data"]
    assert record["spec"]["cameras"] == {"rgb_static": [200, 200], "rgb_gripper": [84, 84]}
    assert (record["scenes"], record["origin"]["renderer"]) == (None, "egl")

    result = succeeds_here("dream", "--run", tmp_path, "--context", 9)
    truth = open_data([frames], infer_episodes=True).read(0, 65, ["rgb_static"])["rgb_static"] / 255
    repeating = -10 * np.log10(np.mean((truth[9:] - truth[8]) ** 2))
    assert result["psnr"]["rgb_static"]["last_frame"] == pytest.approx(repeating, abs=1e-3)
    assert not result["held_out"] and Image.open(result["picture"]).height > 4 * 128
    with av.open(result["video"]) as video:
        assert sum(1 for _ in video.decode(video=0)) == 65
    with pytest.raises(UserError, match="No episode has 66 frames"):
        dream(tmp_path, DreamSettings(horizon=58))


def test_bench_needs_no_simulator_and_no_network(tmp_path):
    Path(tmp_path, "pybullet.py").write_text("raise ImportError('no simulator here')")
    env = {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    only = [
        word for name in ("agent_update", "data_read", "desk_step") for word in ("--only", name)
    ]
    results = succeeds("bench", "--recipe", "tiny", "--repeats", 1, *only, env=env)["benchmarks"]
    assert results.pop("desk_step")["setting"] == "not run: no simulator here"
    assert list(results) == ["agent_update", "data_read"]
    update = results["agent_update"]
    # At least the actor's two layers, forward and backward, in each of 8 x 7 imagined states.
    assert update["figures"]["gflop"] * 1e9 > 3 * 2 * (96 * 32 + 32 * 32) * 8 * 7
    assert update["setting"].startswith("batch_size 8") and update["ours"] != update["baseline"]
