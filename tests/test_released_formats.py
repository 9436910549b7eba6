"""What format version 1 saved must always open, answer the same, and train on.

`fixtures/make_v1.py` shows how the released code made the archive and gave its answers.
"""

import json
import shutil
import tarfile

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from dreamformer.data.collect import collect
from dreamformer.data.info import data_info
from dreamformer.data.sources import open_data
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.evaluation.folder import results_of
from dreamformer.evaluation.report import write_report
from dreamformer.loading import build_world_model, load_world_model
from dreamformer.recipes import load_recipe
from dreamformer.run import Run
from dreamformer.runtime.weights import load_weights
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError
from fixtures.answers import actions_of, frames_of, later_metrics, own_episodes, write_own_store
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
ANSWERS = json.loads((FIXTURES / "v1_answers.json").read_text())
ARRAYS = load_file(FIXTURES / "v1_answers.safetensors")
RUNS, EVALUATIONS = ANSWERS["runs"], ANSWERS["evaluations"]
STAGES = [(name, stage) for name, run in RUNS.items() for stage in run["stages"]]
# Served from this process, so that no worker spends seconds on loading the language model.
QUICKLY = {"workers": 1, "device": "cpu", "serve": True}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("v1")
    with tarfile.open(FIXTURES / "v1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def saved(unpacked, tmp_path):
    """Gives a fresh copy of a run or a store."""
    return lambda name: shutil.copytree(unpacked / name, tmp_path / name)


@pytest.fixture(params=["run_v1", "keypoints_v1"])
def run(tmp_path, request):
    """A run that holds its own play."""
    return shutil.copytree(FIXTURES / request.param, tmp_path / request.param)


def test_a_run_with_its_own_play_gives_the_same_actions(run):
    expected = json.loads((FIXTURES / f"{run.name}_actions.json").read_text())
    np.testing.assert_allclose(actions_of(run, run / "data"), expected, atol=1e-4)


@pytest.mark.parametrize("stage", ["wm", "agent"])
def test_a_run_with_its_own_play_resumes(run, stage):
    logged = (run / stage / "metrics.jsonl").read_text()
    assert train(stage, run, RecipeChoice(steps=3), device="cpu").step == 3
    now = (run / stage / "metrics.jsonl").read_text()
    assert now.startswith(logged) and now.count("\n") == 3


@pytest.mark.parametrize("name", [name for name, stage in STAGES if stage == "agent"])
def test_a_policy_gives_the_same_actions(saved, name):
    actions = actions_of(saved(name), saved(RUNS[name]["store"]))
    np.testing.assert_allclose(actions, ARRAYS[f"{name}/actions"], atol=1e-4)


def load_unchecked(run, device):
    model = build_world_model(run.recipe, run.stage("wm").data.spec)
    load_weights(model, run.path / "wm" / "model.safetensors")
    return model.freeze()


@pytest.mark.parametrize("name", [name for name in RUNS if "fields" in RUNS[name]])
def test_a_world_model_predicts_the_same_frames(saved, name, monkeypatch):
    path = saved(name)
    if name == "tokenizer_first":  # it was stopped before its dynamics had had an update
        with pytest.raises(UserError, match="dynamics phase has had no updates"):
            load_world_model(path)
        monkeypatch.setattr("fixtures.answers.load_world_model", load_unchecked)
    frames = frames_of(path, saved(RUNS[name]["store"]), RUNS[name]["fields"])
    expected = {key: view for key, view in ARRAYS.items() if key.startswith(f"{name}/frames/")}
    assert {f"{name}/frames/{camera}" for camera in frames} == set(expected)
    for camera, view in frames.items():
        error = np.abs(view.astype(int) - expected[f"{name}/frames/{camera}"])
        assert error.max() <= 1 and error.mean() < 0.02  # a few pixels may round the other way


@pytest.mark.parametrize("given", ["nothing", "the recipe", "the first command"])
@pytest.mark.parametrize(("name", "stage"), STAGES)
def test_a_stage_trains_on_with_the_same_losses(saved, name, stage, given):
    made, options = RUNS[name], {}
    if given != "nothing":
        options["recipe"] = made["recipe"]
    if given == "the first command":
        options["overrides"] = made["set"]
        options["world_model"] = saved("scenery") if name == "borrowed" else None
    released = made["stages"][stage]
    lines = later_metrics(saved(name), saved(made["store"]), stage, released["steps"], **options)
    assert [line["step"] - 1 for line in lines] == [*range(released["saved_at"], released["steps"])]
    np.testing.assert_allclose([line["loss"] for line in lines], released["losses"], rtol=2e-4)


def assert_same_result(result, expected):
    """A later release may add keys, and words its own reasons."""
    now = result.model_dump(mode="json")
    for key in expected.keys() - {"dreamformer_version", "version", "reasons", "renderer_error"}:
        assert_holds(now[key], expected[key], key)


def assert_holds(now, then, key):
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value, f"{key}.{name}")
    elif isinstance(then, list):
        for ours, theirs in zip(now, then, strict=True):
            assert_holds(ours, theirs, key)
    else:
        assert now == pytest.approx(then), key


@pytest.mark.parametrize("run", ["run_v1"], indirect=True)
def test_a_finished_evaluation_is_reported(run):
    ((_, result),) = results_of(run)
    assert result.complete and [chain.steps for chain in result.chains] == [(5,)]
    assert "Score in the desk simulator" in write_report(run).read_text(encoding="utf-8")


def test_a_snapshot_gives_the_same_actions_and_is_scored(saved, no_workers):
    path = saved("scenery")
    actions = actions_of(path, saved("repeated"), Run.open(path).weights("agent", 6))
    np.testing.assert_allclose(actions, ARRAYS["snapshot/actions"], atol=1e-4)
    assert_same_result(evaluate(path, checkpoint=6, chains=1, **QUICKLY), EVALUATIONS["snapshot"])


def test_an_unfinished_evaluation_is_reported(saved):
    path = saved("scenery")
    ((_, result),) = results_of(path)
    assert_same_result(result, EVALUATIONS["unfinished"])
    assert "1 of 2 chains" in write_report(path).read_text(encoding="utf-8")


def test_an_unfinished_evaluation_resumes_without_its_finished_chain(saved, no_workers):
    path = saved("scenery")
    # The finished chain is given a success, which running it again would lose.
    (record,) = path.glob("eval/*/chains/0000.safetensors")
    with safe_open(record, "numpy") as file:
        header, actions = json.loads(file.metadata()["header"]), file.get_tensor("actions").copy()
    header["chain"] |= {"score": 1, "steps": [1, 9]}
    save_file(
        {"actions": np.concatenate([actions[:1], actions])}, record, {"header": json.dumps(header)}
    )

    result = evaluate(path, **QUICKLY)
    assert result.complete and result.avg_seq_len == 0.5
    chains = [header["chain"], EVALUATIONS["finished"]["chains"][1]]
    assert_holds(result.model_dump(mode="json")["chains"], chains, "chains")
    (record,) = path.glob("eval/*/chains/0001.safetensors")
    np.testing.assert_allclose(load_file(record)["actions"], ARRAYS["finished/actions"], atol=1e-3)


@pytest.mark.parametrize(("name", "repeat"), [("play", 1), ("repeated", 3)])
def test_a_store_opens_whole(saved, name, repeat):
    path, released = saved(name), ANSWERS["stores"][name]
    data = open_data([path])
    assert (data.fingerprint(), data.index.frames) == (released["fingerprint"], released["frames"])
    assert (data.index.origin.action_repeat, data.frame_rate) == (repeat, 30 / repeat)
    assert not data_info(path, workers=1).findings


def test_an_unfinished_collection_is_kept_and_not_mixed_with_other_play(saved):
    path = saved("half_collected")
    with pytest.raises(UserError, match="unfinished"):
        open_data([path])
    kept = (path / "episodes" / "000000" / "action.bin").stat().st_mtime_ns
    settings = load_recipe("tiny", ANSWERS["stores"]["repeated"]["set"]).collect
    with pytest.raises(UserError, match=r"unfinished store.*dreamformer_version"):
        collect(settings, "D", path, workers=1, any_release=True)
    assert (path / "episodes" / "000000" / "action.bin").stat().st_mtime_ns == kept


def test_a_writer_that_was_interrupted_finishes_its_store(saved):
    path, episodes = saved("half_written"), list(own_episodes())
    with pytest.raises(UserError, match="episode 0 differs"):
        write_own_store(path, episodes[::-1])
    write_own_store(path, episodes)
    data = open_data([path])
    assert [(label.start, label.text) for label in data.index.labels] == [(1, "wave"), (9, "wave")]
    for start, episode in zip((0, 8), episodes, strict=True):
        for name, values in data.read(start, start + 8, list(episode)).items():
            np.testing.assert_array_equal(values, episode[name])
