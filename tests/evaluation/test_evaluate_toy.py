"""Whole evaluations of policies that need no training, on worker processes."""

import json
import re
from dataclasses import replace
from pathlib import Path

import av
import pytest
from typer.testing import CliRunner

from dreamformer import registry
from dreamformer.evaluation import jobs, subject
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.evaluation.folder import Folder, as_begun, results_of
from dreamformer.evaluation.policies import registered
from dreamformer.evaluation.protocol import Shard
from dreamformer.evaluation.report import report
from dreamformer.run import Run
from dreamformer.runtime.files import read_json
from dreamformer.serving.batching import serving
from dreamformer_cli.app import app
from dreamformer_cli.evaluate import describe
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import EvalSetup

pytestmark = pytest.mark.usefixtures("line_world")


def score(path, *overrides, **options):
    options = {"simulator": "line", "policy": "walker", "workers": 1} | options
    return evaluate(path, overrides=["eval.steps=6", *overrides], **options)


@pytest.fixture(scope="module")
def unbroken(line_world, tmp_path_factory):
    """A finished evaluation, in which nothing could be rendered."""
    path = tmp_path_factory.mktemp("unbroken")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LINE_DARK", "1")
        return path, score(path)


def test_the_figures_follow_from_the_chains(tmp_path):
    result = score(tmp_path, policy="cheat", chains=3)
    assert [chain.score for chain in result.chains] == [3, 3, 1]
    written = json.loads((Folder.of(tmp_path, result).path / "evaluation.json").read_text())
    counts = {"left": (3, 3), "right": (4, 4), "up": (0, 1)}
    assert [written[key] for key in ("avg_seq_len", "chain_sr", "task_info")] == [
        7 / 3,
        {"1": 1, "2": 2 / 3, "3": 2 / 3},
        {task: {"success": s, "total": t} for task, (s, t) in counts.items()},
    ]
    assert not {"metrics", "episodes"} & set(written)
    assert not result.standard
    assert "3 of the 12 chains" in result.reasons[0]


def test_the_official_protocol_is_standard(unbroken):
    path, result = unbroken
    assert (result.standard, result.complete, result.reasons) == (True, True, ())
    assert (result.renderer, result.split, result.videos) == (None, None, ())
    assert len({chain.score for chain in result.chains}) > 2
    assert results_of(path) == [(Folder.of(path, result).path, result)]
    assert [entry.name for entry in path.iterdir()] == ["eval"]
    assert not Run.exists(path)


def test_a_finished_evaluation_is_not_run_again(unbroken, monkeypatch):
    monkeypatch.delattr("dreamformer.evaluation.jobs.run_jobs")
    assert score(unbroken[0]) == unbroken[1]


@pytest.mark.parametrize("serve", [False, True])
def test_a_crashed_workers_chain_is_run_again(unbroken, tmp_path, monkeypatch, serve):
    (trap := tmp_path / "trap").touch()
    monkeypatch.setenv("LINE_TRAP", str(trap))
    assert score(tmp_path, workers=2, serve=serve) == unbroken[1]
    assert not trap.exists()


@pytest.mark.parametrize(
    ("device", "options", "served"),
    [
        ("cpu", [], False),
        ("cpu", ["--serve"], True),
        ("cuda", [], True),
        ("cuda", ["--no-serve"], False),
    ],
)
def test_the_command_serves_off_the_cpu_unless_told(tmp_path, monkeypatch, device, options, served):
    calls = []
    monkeypatch.setattr(jobs, "serving", lambda policy: calls.append(1) or serving(policy))
    monkeypatch.setattr(
        subject, "registered", lambda *given: replace(registered(*given), device=device)
    )
    command = ["eval", "--sim=line", "--policy=cheat", "--chains=1", f"--run={tmp_path}", *options]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert bool(calls) == served


def test_shards_gather_into_one_run_and_a_torn_record_does_not_count(unbroken, tmp_path):
    part = score(tmp_path, shard=Shard(1, 3))
    folder = Folder.of(tmp_path, part).path
    assert [chain.index for chain in part.chains] == [1, 4, 7, 10]
    assert not (part.complete or part.standard or (folder / "evaluation.json").exists())
    assert any("PARTIAL" in str(line) for line in describe(part))
    assert results_of(tmp_path) == [(folder, part)]
    score(tmp_path, shard=Shard(2, 3))
    kept, torn = folder / "chains/0001.safetensors", folder / "chains/0004.safetensors"
    torn.write_bytes(torn.read_bytes()[:-1])
    before = kept.stat().st_ino
    assert score(tmp_path) == unbroken[1]
    assert kept.stat().st_ino == before


def test_other_conditions_get_another_folder(unbroken, tmp_path, monkeypatch):
    some = score(tmp_path, first_chain=9)
    assert some.chains == unbroken[1].chains[9:]
    longer = score(tmp_path, "eval.steps=7", first_chain=9)
    assert "7 steps, not 6" in longer.reasons[0]
    score(tmp_path, first_chain=9, seed=1)
    monkeypatch.setenv("LINE_VERSION", "2")
    score(tmp_path, first_chain=9)
    assert len(results_of(tmp_path)) == 4
    assert some in [result for _, result in results_of(tmp_path)]


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"device": "cuda"}, "--device cuda"),
        ({"device": "cuda", "dreamformer_version": "0.1.0"}, "--device cuda"),
        ({"device": "cuda", "seed": 9}, None),
    ],
)
def test_chains_of_another_device_are_named(unbroken, tmp_path, caplog, change, remedy):
    done = Folder.of(*unbroken)
    setup = read_json(done.path / "setup.json", EvalSetup).model_copy(update=change)
    (other := Folder.of(tmp_path, setup)).begin(setup)
    other.add(done.records()[0], done.actions(0))
    assert score(tmp_path) == unbroken[1]
    named = [message for message in caplog.messages if str(other.path) in message]
    assert [remedy in message for message in named] == ([True] if remedy else [])


def test_videos_can_be_added_and_change_nothing_else(tmp_path):
    plain = score(tmp_path, policy="cheat", chains=3)
    filmed = score(tmp_path, "eval.videos=2", policy="cheat", chains=3)
    assert filmed.model_copy(update={"videos": ()}) == plain
    shown = [(video.chain, video.text, video.success) for video in filmed.videos]
    assert shown == [(0, "go left", True), (0, "go right", True), (2, "go up", False)]
    [(folder, stored)] = results_of(tmp_path)
    assert stored == filmed
    with av.open(str(folder / filmed.videos[1].path)) as video:
        frames = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    view = 320 * 28 // 20  # in the middle of the frame
    hand = [(frames[i][100].argmax() - frames[i].shape[1] / 2) / view * 40 for i in (0, -1)]
    assert hand == pytest.approx([-9, -6], abs=1)  # from where "go left" ended
    assert frames[0][320:].max() > 200  # the caption


def test_an_action_that_is_not_finite_is_an_error_and_no_score(tmp_path):
    with pytest.raises(UserError, match="finite"):
        score(tmp_path, policy="diverged")
    assert results_of(tmp_path) == []


@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        ((), {"chains": 13}, "--chains 12 or fewer"),
        (("eval.chains=4",), {"first_chain": 9}, "--chains 3 or fewer"),
        ((), {"first_chain": 12}, "0 to 11"),
        ((), {"shard": Shard(1, 13)}, "13 shards"),
        ((), {"policy": "wolker"}, "'walker'"),
        ((), {"policy": None}, "no run"),
        ((), {"simulator": "lime"}, "'line'"),
        ((), {"renderer": "brigt"}, "'bright'"),
        ((), {"sim_root": "somewhere"}, "--sim-root"),
        ((), {"checkpoint": 5}, "--checkpoint"),
        ((), {"split": "ab-d"}, "abc-d"),
        (("sim.speed=3",), {}, "no setting sim.speed"),
        ((), {"policy": "unknown", "shard": Shard(1, 2)}, "the same --policy-id"),
        (("wm.steps=3",), {}, "cannot change wm.steps"),
        (("eval.step=3",), {}, "'steps'"),
        (("agent.inference.replan_every=2",), {}, "trained agent"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(tmp_path, overrides, options, message):
    with pytest.raises(UserError, match=message):
        score(tmp_path, *overrides, **options)
    assert not any(tmp_path.iterdir())


def test_a_record_of_a_newer_version_is_refused_and_kept(unbroken, tmp_path):
    old = Folder.of(*unbroken)
    (new := Folder(tmp_path)).begin(unbroken[1])
    new.add(old.records()[0].model_copy(update={"version": 2}), old.actions(0))
    with pytest.raises(UserError, match="Upgrade"):
        new.records()


def test_a_policy_that_nothing_identifies_is_scored_afresh(tmp_path, monkeypatch, caplog):
    def length(pace, **options):
        monkeypatch.setenv("LINE_PACE", str(pace))
        return score(tmp_path, policy="unknown", chains=1, **options).avg_seq_len

    with caplog.at_level("INFO"):
        assert length(1) == 3
    assert length(0) == 0
    monkeypatch.delattr("dreamformer.evaluation.jobs.run_jobs")
    assert length(1, policy_id=re.search(r"--policy-id (\w+)", caplog.text)[1]) == 3


def test_shards_of_such_a_policy_gather_under_a_stated_id(tmp_path, monkeypatch):
    monkeypatch.setenv("LINE_PACE", "1")
    options = {"policy": "unknown", "policy_id": "v1", "chains": 2}
    assert [score(tmp_path, shard=Shard(i, 2), **options).complete for i in (0, 1)] == [False, True]


def test_a_policy_is_known_by_its_fingerprint_and_its_packages_code(
    line_world, tmp_path, monkeypatch
):
    def identity():
        return registered(registry.configure("policy", "walker"), line_world.LineWorld.spec).hash

    first = identity()
    (copy := tmp_path / "line_world.py").write_text(Path(line_world.__file__).read_text())
    monkeypatch.setattr(line_world.__spec__, "origin", str(copy))
    assert identity() == first
    copy.write_text(copy.read_text().replace("uniform(0.2, 1)", "uniform(0.9, 1)"))
    edited = identity()
    monkeypatch.setenv("LINE_WEIGHTS", "retrained")
    assert len({first, edited, identity()}) == 3


def test_another_fingerprint_is_another_evaluation_and_another_row(tmp_path, monkeypatch):
    score(tmp_path, chains=1)
    monkeypatch.setenv("LINE_WEIGHTS", "retrained")
    score(tmp_path, chains=1)
    assert len({row.name for row in report([tmp_path]).tables[0].rows}) == 2


@pytest.mark.parametrize(("changed", "found"), [((), True), (("added",), False)])
def test_a_setting_added_since_matters_only_off_its_default(unbroken, changed, found):
    path, result = unbroken
    now = result.model_copy(update={"inference": {"added": 1}, "dreamformer_version": "9"})
    assert (Folder.of(path, as_begun(path, now, changed)) == Folder.of(path, result)) == found
