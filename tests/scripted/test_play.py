from contextlib import closing
from unittest import mock

import numpy as np
import pytest

from dreamformer.data.benchmarks import open_benchmark
from dreamformer_plugins.calvin.scenes import random_state
from dreamformer_plugins.calvin.scripted import play as play_module
from dreamformer_plugins.calvin.scripted.offers import APPETITES, family
from dreamformer_plugins.calvin.sentences import TRAINING
from dreamformer_plugins.calvin.tasks import TASKS, tasks_done

DESK = open_benchmark("desk")
FRAMES = 700


def record(scene, frames, seed):
    """The play, and the state that it began in."""
    with closing(DESK.simulator(scene, "tiny")) as simulator:
        spy = mock.Mock(wraps=simulator)
        return DESK.play(spy, scene, frames, {}, seed), spy.reset.call_args.args[0]


@pytest.fixture(scope="module")
def plays():
    return {scene: record(scene, FRAMES, seed) for seed, scene in enumerate("ABCD")}


def test_replaying_the_actions_gives_the_frames_and_does_what_the_labels_say(plays):
    play, start = plays["B"]
    snapshots = []
    with closing(DESK.simulator("B", "tiny")) as simulator:
        simulator.reset(start)
        for t, action in enumerate(play.frames["action"]):
            for name, value in simulator.observe({}).items():
                assert np.array_equal(value, play.frames[name][t])
            snapshots.append(simulator.snapshot())
            simulator.step(action)
    assert len(play.labels) > 5
    for label in play.labels:
        assert tasks_done(snapshots[label.start], snapshots[label.stop - 1]) == {label.task}


def test_play_has_the_frames_asked_for_and_valid_actions(plays):
    for play, _ in plays.values():
        assert {len(values) for values in play.frames.values()} == {FRAMES}
        actions = play.frames["action"]
        assert np.abs(actions).max() <= 1 and set(actions[:, 6]) == {-1, 1}


def test_most_frames_are_labelled_with_many_tasks_in_training_sentences(plays):
    labels = [label for play, _ in plays.values() for label in play.labels]
    covered = {
        (scene, t)
        for scene, (play, _) in plays.items()
        for label in play.labels
        for t in range(label.start, label.stop)
    }
    assert len(covered) > 0.7 * FRAMES * len(plays)
    assert len({label.task for label in labels}) >= 20
    assert all(label.text in TRAINING[label.task] for label in labels)
    lengths = [label.stop - label.start for label in labels]
    assert min(lengths) >= 20 and np.median(lengths) >= 34


def test_play_goes_on_with_the_other_blocks_when_one_is_lost(monkeypatch):
    def with_red_on_the_floor(scene, rng):
        state = random_state(scene, rng)
        state["scene_obs"][6:9] = (0.6, -0.5, 0.02)
        return state

    monkeypatch.setattr(play_module, "random_state", with_red_on_the_floor)
    tasks = [label.task for label in record("D", 500, 0)[0].labels]
    assert len(tasks) >= 5 and any("block" in task for task in tasks)
    assert not any("red" in task for task in tasks)


def test_one_frame_is_an_episode():
    play, _ = record("A", 1, 0)
    assert play.frames["action"].shape == (1, 7) and play.labels == []


def test_every_task_can_be_chosen():
    assert set(map(family, TASKS)) == set(APPETITES)
