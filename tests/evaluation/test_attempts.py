"""A policy's own attempts, recorded to train on beside the play."""

import numpy as np
import pytest

from dreamformer import evaluate, open_data, train
from dreamformer.data.benchmarks import open_benchmark
from dreamformer.data.selection import DataChoice
from dreamformer.diagnostics.diagnose import diagnose
from dreamformer.evaluation.report import report
from dreamformer.training.settings import RecipeChoice
from support import fails, succeeds

SMALL = "collect.frames=120 collect.validation_frames=60 collect.episode_frames=60 eval.videos=0"
TINY = RecipeChoice("tiny", [*SMALL.split(), "collect.action_repeat=2", "eval.steps=28"], steps=2)


def trained(path, data):
    train("wm", path, TINY, data, workers=1)
    train("agent", path, RecipeChoice(steps=2))
    return path


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attempts")
    run = trained(folder / "run", DataChoice(split="d-d"))
    succeeds(
        "data", "collect", "--policy", run, "--episodes", 5, "--out", folder / "own", "--workers", 1
    )
    return folder


def test_the_recorded_actions_lead_through_the_recorded_states(attempts):
    data, desk = open_data([attempts / "own"]), open_benchmark("desk")
    assert [episode.subset for episode in data.index.episodes] == ["training"] * 4 + ["validation"]
    episode, chain = data.index.episodes[1], desk.chains()[751]
    (failure,) = episode.failures
    assert episode.attempt and failure.stop == episode.stop - episode.start == failure.start + 15
    assert failure.text not in map(desk.sentence, chain.tasks)
    frames, simulator = (
        data.read(episode.start, episode.stop, ["robot_obs", "action"]),
        desk.simulator("D", "tiny"),
    )
    simulator.start(chain)
    for state, action in zip(frames["robot_obs"], frames["action"], strict=True):
        np.testing.assert_allclose(simulator.observe({})["robot_obs"], state, atol=1e-5)
        simulator.step(action.copy()), simulator.step(action.copy())
    simulator.close()


def test_a_run_that_trained_on_them_says_so_everywhere(attempts, tmp_path):
    run = trained(tmp_path / "again", DataChoice([attempts / "run" / "data", attempts / "own"]))
    own = open_data([attempts / "own"]).index.episodes[3].stop
    result = evaluate(run, chains=1, workers=1)
    assert result.trained_on["wm"].attempted_frames == own and "own attempts" in result.reasons[-1]
    assert report([run]).tables[0].rows[0].name == "again (trained on a policy's own attempts)"
    assert diagnose(run, frames=64).replay_success.failures.labels == 1


def test_what_the_run_decides_is_refused(attempts):
    assert "--episodes how much" in fails("data", "collect", "--policy", attempts, "--frames", 9)
