"""A run trained on the toy simulator's play: its split, renderer, weights and rollouts."""

import shutil

import av
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from typer.testing import CliRunner
from websockets.sync.client import connect

from dreamformer.data.selection import DataChoice
from dreamformer.data.writer import new_store
from dreamformer.evaluation import evaluate as evaluating
from dreamformer.evaluation import jobs
from dreamformer.evaluation.folder import Folder, results_of
from dreamformer.evaluation.protocol import Shard
from dreamformer.evaluation.rollout import rollout
from dreamformer.evaluation.runner import Driver
from dreamformer.interfaces.data_source import fields_of
from dreamformer.run import Run
from dreamformer.runtime.files import digest, replacing
from dreamformer.serve import serve
from dreamformer.serving.wire import envelope, unpack
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_cli.app import app
from dreamformer_cli.evaluate import describe
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import Origin
from support import ROOT, succeeds

RECIPE = """
extends = "tiny"
collect = { simulator = "line", frames = 120, validation_frames = 0, cameras = {} }
language = { name = "words" }
wm = { steps = 1 }
agent = { steps = 2, snapshot_every = 1 }
eval = { chains = 3, steps = 6, videos = 0 }
"""


def score(run, **options):
    return evaluating.evaluate(run, **{"workers": 1, "serve": True} | options)


def train_on(folder, line_world, scenes, stated=None, **fields):
    """A run on 40 frames of each of these scenes, which the data does not name."""
    line = line_world.LineWorld()
    spec = line.spec.model_copy(update=fields)
    with new_store(folder / "play", spec, Origin(simulator="line", renderer="plain")) as store:
        for scene in scenes:
            play = line.play(line.simulator(scene, "plain"), scene, 40, spec.cameras, 0)
            store.add({name: play.frames[name] for name in fields_of(spec)}, play.labels)
    (recipe := folder / "line.toml").write_text(RECIPE)
    data = DataChoice([folder / "play"], stated_scenes=stated)
    train("wm", folder / "run", RecipeChoice(str(recipe)), data)
    train("agent", folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def trained(line_world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (recipe := folder / "line.toml").write_text(RECIPE)
    run = folder / "run"
    evaluating.evaluate(run, simulator="line", policy="cheat", chains=1)  # must not block training
    train("wm", run, RecipeChoice(str(recipe)), DataChoice(), workers=1)
    train("agent", run)
    shutil.rmtree(run / "eval")
    shutil.rmtree(run / "data")  # scoring needs nothing but the run
    return run


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "moved [é] run")


def test_the_command_scores_in_the_datas_simulator_as_serving_does(run, trained, tmp_path):
    result = succeeds("eval", "--run", run, "--split", "task_ABC_D", "--workers", 1)
    assert (result["simulator"], result["split"], result["renderer"]) == ("line", "abc-d", "plain")
    assert result["weights"] == digest(Run.open(run).weights("agent"))
    assert (result["training_step"], result["renderer_error"]) == (2, 0)
    data = result["trained_on"]["agent"]
    assert (data["training_frames"], data["scenes"], data["stated_scenes"]) == (120, "ABC", None)
    assert data["origin"]["simulator"] == "line"
    assert (run / "report.html").exists()
    [(folder, _)] = results_of(run)
    assert not Folder(folder).weights.exists()

    other = shutil.copytree(trained, tmp_path / "served")
    served = score(other, workers=2, device="cpu")
    assert served.model_dump(mode="json") == result
    assert Folder.of(other, served).actions(2) == pytest.approx(Folder(folder).actions(2), abs=1e-5)


def test_a_split_that_does_not_fit_is_refused(run):
    with pytest.raises(UserError, match=r"trained on A, B, C\. Use --split abc-d"):
        score(run, split="d-d")


def restate(run, stage, scenes):
    return train(stage, run, data=DataChoice(stated_scenes=scenes)).step


def test_scenes_stated_against_the_frames_are_refused_until_corrected(tmp_path, line_world):
    run = train_on(tmp_path, line_world, "BD", stated="ABC")
    for stage, steps in (("agent", 2), ("wm", 1)):
        with pytest.raises(UserError, match=r"scenes ABC, but 4 of the 8 .* show D.*--assume-s"):
            score(run, allow_renderer_mismatch=True)
        assert restate(run, stage, "BD") == steps
    result = score(run, chains=12)
    assert (result.split, result.standard) == (None, True)
    assert [(d.training_frames, d.stated_scenes) for d in result.trained_on.values()] == [
        (80, "BD")
    ] * 2
    assert "Scenes BD were stated with --assume-scenes, not by the data." in describe(result)
    assert Folder.of(run, result.model_copy(update={"trained_on": {}})).path.exists()


def test_unknown_scenes_can_be_stated_after_training(tmp_path, line_world):
    run = train_on(tmp_path, line_world, "D")
    with pytest.raises(UserError, match="`train wm` and `train agent` on this run again"):
        score(run, split="d-d")
    assert (restate(run, "wm", "D"), restate(run, "agent", "D")) == (1, 2)
    assert score(run, split="d-d").split == "d-d"


def test_a_renderer_mismatch_is_refused_unless_allowed(run):
    with pytest.raises(UserError, match=r"19\.\d of 255.*--renderer plain"):
        score(run, renderer="bright")
    assert not (run / "eval").exists()
    result = score(run, renderer="bright", chains=12, allow_renderer_mismatch=True)
    assert not result.standard
    assert ["bright renderer" in reason for reason in result.reasons] == [True]
    with pytest.raises(UserError, match="mismatch"):
        score(run, renderer="bright", chains=12)


def test_a_shard_that_starts_beside_a_mismatched_one_does_not_hide_it(run, monkeypatch):
    def measure_while_the_other_runs(*_):
        monkeypatch.setattr(jobs, "measure_renderer", lambda *_: 20.0)
        score(run, chains=12, shard=Shard(0, 2), allow_renderer_mismatch=True)
        return 0.0

    monkeypatch.setattr(jobs, "measure_renderer", measure_while_the_other_runs)
    result = score(run, chains=12, shard=Shard(1, 2))
    assert (result.complete, result.standard, result.renderer_error) == (True, False, 20)
    assert ["20.0 of 255" in reason for reason in result.reasons] == [True]


def test_data_with_no_states_needs_the_same_names_and_is_not_standard(tmp_path, line_world):
    run = train_on(tmp_path, line_world, "D", vectors={})
    with pytest.raises(UserError, match="did not make the training images"):
        score(run, renderer="bright")
    result = score(run, chains=12)
    assert (result.renderer_error, result.standard) == (None, False)
    assert ["nothing shows" in reason for reason in result.reasons] == [True]


def test_lost_reference_frames_are_an_error_that_training_mends(tmp_path, line_world):
    run = train_on(tmp_path, line_world, "D")
    Run.open(run).reference("agent").unlink()
    with pytest.raises(UserError, match=r"reference\.safetensors is missing.*train agent"):
        score(run)
    assert train("agent", run).step == 2
    assert score(run, chains=12).standard


def test_weights_replaced_meanwhile_do_not_reach_the_policy(run, monkeypatch):
    latest = Run.open(run).weights("agent")
    before, measure = digest(latest), jobs.measure_renderer

    def train_on_and_measure(*arguments):
        with replacing(latest) as scratch:
            spoilt = {
                name: np.full_like(value, np.nan) for name, value in load_file(latest).items()
            }
            save_file(spoilt, scratch, {"step": "3"})
        return measure(*arguments)

    monkeypatch.setattr(jobs, "measure_renderer", train_on_and_measure)
    result = score(run)
    assert (result.weights, result.training_step) == (before, 2)
    assert digest(latest) != before


def test_a_snapshot_and_inference_settings_are_evaluations_of_their_own(run):
    assert score(run, checkpoint=1).training_step == 1
    kept = score(run, checkpoint=1, overrides=["agent.inference.keep_history=true"])
    assert "the policy is not reset before each instruction" in kept.reasons
    assert len(results_of(run)) == 2


def test_a_change_to_a_plugin_that_the_run_uses_is_another_evaluation(
    run, line_world, tmp_path, monkeypatch
):
    score(run, chains=1)
    (edited := tmp_path / "line_world.py").write_text("# its language model has changed")
    monkeypatch.setattr(line_world.__spec__, "origin", str(edited))
    score(run, chains=1)
    assert len(results_of(run)) == 2


def test_the_released_versions_finished_evaluation_is_found_again(tmp_path, monkeypatch):
    run = shutil.copytree(ROOT / "tests" / "fixtures" / "run_v1", tmp_path / "run")
    monkeypatch.delattr(evaluating, "run_missing")
    result = score(run, chains=1, device="cpu", overrides=["eval.steps=5", "eval.videos=0"])
    assert result.dreamformer_version == "0.1.0"


def test_damaged_weights_are_named(run):
    Run.open(run).weights("agent").write_bytes(b"half")
    with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
        score(run)


def test_rollouts_report_the_tasks_done_and_keep_earlier_videos(run, line_world, monkeypatch):
    first = rollout(run, ["any words / at all"], scene="b", steps=4)
    assert first.scene == "B"
    monkeypatch.setattr("dreamformer.loading.load_policy", lambda *_, **__: line_world.Cheat())
    second = rollout(run, ["any words / at all", "go left", "go right"], chain=5, steps=4)
    assert [said.tasks_done for said in second.instructions] == [{}, {"left": 3}, {"right": 3}]
    for result, frames in ((first, 2), (second, 6)):
        with av.open(result.video) as video:
            assert len(list(video.decode(video=0))) == frames


def test_a_rollout_begins_where_the_benchmark_says_its_texts_can_be_done(
    run, line_world, monkeypatch
):
    monkeypatch.setattr(line_world.LineWorld, "chain_for", lambda _, texts: len(texts[0]))
    assert [rollout(run, ["go left"], chain=c, steps=1).chain for c in (None, 0)] == [7, 0]


def test_a_rollout_takes_inference_settings(run, monkeypatch):
    driven = []
    monkeypatch.setattr(
        "dreamformer.evaluation.rollout.Driver", lambda *a: driven.append(a[2]) or Driver(*a)
    )
    command = ["rollout", "--text=go", "--steps=2", f"--run={run}"]
    for options in ([], ["--set=agent.inference.keep_history=true"]):
        assert CliRunner().invoke(app, command + options).exit_code == 0
    assert [policy.keeps_history for policy in driven] == [False, True]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["go", " "], {}, "blank"),
        (["go " * 32_000], {}, "96,000 characters, and the limit is 500"),
        (["go"], {"scene": "E"}, "no scene"),
        (["go"], {"chain": 12}, "no chain"),
        (["go"], {"scene": "A", "chain": 1}, "not both"),
        (["go"], {"steps": 10**9}, "--steps"),
        (["go"], {"overrides": ["agent.horizon=2"]}, "cannot change agent.horizon"),
        (["go"], {"overrides": ["agent.inference.keep_histor=true"]}, "'keep_history'"),
        (["go"], {"out": "run.json"}, "exists"),
        (["go"], {"out": "film.gif"}, ".mp4"),
    ],
)
def test_a_mistaken_rollout_is_refused(run, texts, options, message):
    options = {key: run / value if key == "out" else value for key, value in options.items()}
    with pytest.raises(UserError, match=message):
        rollout(run, texts, **options)


def test_a_served_run_gives_the_records_of_the_run_itself(run, tmp_path):
    own = score(run)
    with serve(run, port=0, device="cpu") as server:
        served = score(tmp_path, policy=server.url, serve=None)
        with pytest.raises(UserError, match="Renderer mismatch"):
            score(tmp_path, policy=server.url, serve=None, renderer="bright")
    ours, theirs = Folder.of(run, own), Folder.of(tmp_path, served)
    assert theirs.records() == ours.records()
    for index in own.indices:
        np.testing.assert_array_equal(theirs.actions(index), ours.actions(index))
    naming = {"policy", "policy_hash", "weights", "inference"}
    assert served.model_dump(exclude=naming) == own.model_dump(exclude=naming)
    assert (server.weights, served.policy) == (own.weights, f"served-{own.weights[:8]}")


def test_a_server_is_known_by_its_weights_and_names_no_path(line_world, tmp_path):
    run = train_on(tmp_path, line_world, "D")
    hellos = []
    for options in ({}, {}, {"checkpoint": 1}, {"overrides": ["agent.inference.replan_every=1"]}):
        with serve(run, port=0, device="cpu", **options) as server, connect(server.url) as client:
            client.send(envelope("hello", {"evaluator": "dreamformer"}, 1))
            hellos.append(client.recv())
    first, again, *others = (unpack(hello)["payload"]["fingerprint"] for hello in hellos)
    assert first == again and len({first, *others}) == 3
    assert str(tmp_path).encode() not in hellos[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rename": ["front=eyes"]}, "'eye'"),
        ({"overrides": ["eval.steps=3"]}, "cannot change eval.steps"),
        ({"key_file": "absent"}, "key file absent"),
    ],
)
def test_a_wrong_option_starts_no_server(trained, options, message):
    with pytest.raises(UserError, match=message), serve(trained, port=0, device="cpu", **options):
        pass
