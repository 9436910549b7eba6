"""Any Gymnasium environment as a benchmark."""

import numpy as np
import pytest

from dreamformer.data.benchmarks import open_benchmark
from dreamformer.evaluation.environment import open_environment
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.evaluation.folder import results_of
from dreamformer.evaluation.report import report
from dreamformer_schemas.base import UserError

pytest.importorskip("gymnasium")
pytestmark = pytest.mark.usefixtures("line_world")  # whose folder has `slide_env` too
SLIDE = "slide_env:Slide-v0"


def score(path, *overrides, id=SLIDE, **options):
    options = {"simulator": "gymnasium", "policy": "random", "episodes": 4, "workers": 1} | options
    return evaluate(path, overrides=[f"sim.id={id}", *overrides], **options)


def slide(**settings):
    return open_environment({"name": "gymnasium", "id": SLIDE, **settings}).benchmark


def test_an_episode_lasts_to_its_end_or_its_own_limit_and_success_counts_at_any_step(tmp_path):
    result = score(tmp_path)
    assert [(e.index, e.steps, e.metrics) for e in result.episodes] == [
        (0, 4, {"success": 1, "score": -(1 + 2 + 3 + 4)}),
        (1, 4, {"success": 1, "score": -(2 + 3 + 4 + 5)}),
        (2, 3, {"success": 1, "score": -(3 + 4 + 5)}),
        (3, 2, {"success": 0, "score": -(4 + 5)}),
    ]
    assert (result.metrics, result.step_limit) == ({"success": 0.75, "score": -11.25}, 4)
    assert result.reasons == (f"no official protocol is known for {SLIDE}",)
    assert not {"avg_seq_len", "chain_sr", "chains"} & set(result.model_dump())
    assert not list(tmp_path.rglob("results.json"))


def test_settings_make_another_evaluation_and_another_table(tmp_path):
    plain = score(tmp_path, episodes=1)
    other = score(tmp_path, "sim.kwargs.wall=9", "sim.score=max", "eval.steps=7", episodes=1)
    score(tmp_path, "sim.score=max", episodes=1)
    assert (other.episodes[0].steps, other.metrics["score"]) == (7, -1)
    assert plain.metric_intervals["score"] is None
    assert len(results_of(tmp_path)) == len(report([tmp_path]).tables) == 3


def test_without_a_rule_for_success_there_is_no_rate(tmp_path):
    result = score(tmp_path, id="CartPole-v1")
    assert (list(result.metrics), result.task_info) == (["score"], {})
    assert [e.metrics["score"] for e in result.episodes] == [e.steps for e in result.episodes]


def test_fields_come_from_the_observation_the_info_and_the_renderer(tmp_path):
    assert slide().spec.vectors == {"arm.x": 1}
    benchmark = slide(fields={"obs": {"image": "render", "x": "arm/x"}, "hint": "info/secret"})
    assert (benchmark.spec.cameras, benchmark.step_rate) == ({"obs.image": (16, 16)}, 5)
    assert benchmark.sensors == ("obs.image", "obs.x")
    simulator = benchmark.simulator("A", "own")
    simulator.start(benchmark.chains()[2])
    simulator.step(np.float32([99]))
    seen = simulator.observe({"obs.image": (2, 2)})
    assert {name: value.ravel().tolist() for name, value in seen.items()} == {
        "obs.image": [60] * 12,
        "obs.x": [3],
        "hint": [7],
    }


def test_several_episodes_of_one_task_are_filmed(tmp_path):
    videos = score(tmp_path, "sim.fields.eye=render", "eval.videos=2").videos
    assert [(video.chain, video.success) for video in videos] == [(0, True), (1, True), (3, False)]


def test_the_instruction_is_the_datas_unless_that_is_a_guess():
    assert slide().sentence_for("task", ["slide it"]) == "slide it"
    assert slide(sentence="go").sentence_for("task", ["slide it", "lift it"]) == "go"
    with pytest.raises(UserError, match=r"several sentences.*sim\.sentence"):
        slide().sentence_for("task", ["slide it", "lift it"])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('sim.id=""', r"--set sim\.id=NAME"),
        ("sim.id=Nothing-v0", "could not make Nothing-v0"),
        ("sim.id=no_such_module:Slide-v0", "did not load"),
        ("sim.id=slide_env:Endless-v0", r"--set sim\.steps=N"),
        ("sim.kwargs.wal=1", "'wal'"),
        ("sim.fields.x=arm/y", "'arm/x'"),
        ("sim.feilds.x=arm/x", "'fields'"),
        ("sim.score=mean", r"sim\.score: .*'sum' or 'max'"),
        ("sim.success=is_sucess", "'is_success'"),
    ],
)
def test_a_mistake_gets_a_remedy_and_no_score(tmp_path, setting, message):
    with pytest.raises(UserError, match=message):
        score(tmp_path, setting)
    assert results_of(tmp_path) == []


def test_there_is_no_play_to_collect():
    with pytest.raises(UserError, match="--data"):
        open_benchmark("gymnasium")
