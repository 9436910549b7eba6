"""The verdicts on a run that has no simulator."""

import shutil

import numpy as np
import pytest

import toys
from dreamformer.data.importing import import_data
from dreamformer.data.selection import DataChoice
from dreamformer.evaluation.in_dreams import evaluate_in_dreams
from dreamformer.evaluation.offline import evaluate_offline, verdict
from dreamformer.evaluation.offline.actions import Trace, trace_labels
from dreamformer.evaluation.report import write_report
from dreamformer.interfaces.policy import Policy
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Label
from support import fails, succeeds

DEGREE = 180 / np.pi


@pytest.fixture
def run(trained_arm, tmp_path):
    return shutil.copytree(trained_arm(), tmp_path / "run")


def test_eval_is_offline_by_default_and_the_report_shows_it(run, trained_arm):
    result = succeeds("eval", "--run", run)
    held_out = np.stack([trained_arm.episode(n, DEGREE)["action"] for n in (4, 5)])
    expected = np.abs(np.diff(held_out, axis=1)).mean((0, 1))
    assert list(result["baseline_error"]) == ["shoulder", "elbow", "gripper"]
    assert list(result["baseline_error"].values()) == pytest.approx(expected, rel=1e-4)
    assert (result["labels"], result["frames"]) == (2, 78)
    assert result["action_error"]["gripper"] < result["constant_error"]["gripper"] / 2
    assert list(result["world_model"]["views"]) == ["top"] and (run / result["plot"]).is_file()
    page = (run / "report.html").read_text(encoding="utf-8")
    assert (
        "Offline verdict" in page and "not a success rate" in page and "Not evaluated" not in page
    )
    assert "--shard is for an evaluation in a" in fails("eval", "--offline", "--shard", "1/2")


def test_errors_are_in_the_robots_units(trained_arm, tmp_path):
    radians, degrees = (
        evaluate_offline(shutil.copytree(trained_arm(unit), tmp_path / str(unit)), device="cpu")
        for unit in (1, DEGREE)
    )
    assert degrees.action_error["elbow"] == pytest.approx(
        DEGREE * radians.action_error["elbow"], 0.02
    )
    assert degrees.relative_error == pytest.approx(radians.relative_error, 0.02)


def test_a_score_in_dreams_is_never_standard_and_is_reported(run):
    score = evaluate_in_dreams(run, episodes=6, device="cpu")
    assert (score.episodes, score.labels, score.step_limit, score.standard) == (6, 2, 80, False)
    assert score.task_info["wave"].success == round(6 * score.metrics["success"])
    (judge,) = run.glob("judges/*")
    written = judge.stat().st_mtime_ns
    assert evaluate_in_dreams(run, episodes=6, device="cpu") == score
    assert judge.stat().st_mtime_ns == written
    assert "These are not real scores" in write_report(run).read_text(encoding="utf-8")
    with pytest.raises(UserError, match=r"cannot change wm\.steps"):
        evaluate_in_dreams(run, overrides=["wm.steps=1"])
    with pytest.raises(UserError, match="without a planner"):
        evaluate_in_dreams(run, overrides=["agent.inference.planner.name=best-of-n"])


@pytest.mark.parametrize("evaluate", [evaluate_offline, evaluate_in_dreams])
def test_training_frames_never_stand_in(evaluate, tmp_path):
    toys.write_play(tmp_path / "all")
    import_data(tmp_path / "all", tmp_path / "play", episodes="0-1", workers=1)
    train("wm", tmp_path / "run", RecipeChoice("tiny", steps=1), DataChoice([tmp_path / "play"]))
    train("agent", tmp_path / "run", RecipeChoice(steps=1))
    with pytest.raises(UserError, match="no held-out episode"):
        evaluate(tmp_path / "run")


class Doubler(Policy):
    fields = ("joint",)

    def start(self, seed):
        return None

    def instruct(self, goal, carry):
        return float(goal.text)

    def act(self, observation, carry):
        return 2 * observation["joint"] + carry, carry


def test_each_label_is_followed_with_its_own_sentence():
    spec = DataSpec(cameras={}, vectors={"joint": 1}, action_size=1)
    frames = {
        "joint": np.arange(7.0)[:, None],
        "action": np.array([[0.0], [2], [5], [6], [9], [9], [9]]),
    }
    labels = [Label(start=0, stop=4, text="0"), Label(start=4, stop=6, text="1")]
    traces = trace_labels(Doubler(), toys.in_memory(spec, [4, 3], frames), labels, None, 0)
    # The policy gives 0 2 4 6, then 9 11. The median action is 5.5, and first frames do not count.
    errors = {guess: [float(x.errors(guess)[0]) for x in traces] for guess in traces[0].guesses}
    assert errors == {"policy": [1, 2], "last": [6, 0], "constant": [4.5, 3.5]}
    assert verdict.relative_error(traces) == (3 / 8, None)


@pytest.mark.parametrize(("error", "words"), [(0.5, "has learnt to act"), (1.1, "Do not run it")])
def test_the_verdict_follows_the_interval(error, words):
    label, ones = Label(start=0, stop=1, text="go"), np.ones((1, 1))
    guesses = [{"policy": ones * (1 + error + n / 100), "constant": 0 * ones} for n in range(6)]
    traces = [Trace(label, n, ones, each, np.ones(1, bool)) for n, each in enumerate(guesses)]
    relative, interval = verdict.relative_error(traces)
    assert error < interval[0] < relative < interval[1] < error + 0.05
    assert words in " ".join(verdict.of_policy(relative, interval, {"a": 1}, {"a": 2}))
