"""Play with a frame for every few steps."""

import numpy as np
import pytest

from dreamformer.data.action_repeat import thinned
from dreamformer.data.benchmarks import open_benchmark
from dreamformer.data.collect import collect
from dreamformer.interfaces.benchmark import Play
from dreamformer.recipes import load_recipe
from dreamformer_schemas.data import ActionDimension, DataSpec, Label

SPEC = DataSpec(cameras={}, vectors={"x": 1}, action_size=2, binary_actions=(1,))
FIELDS = ["rgb_static", "rgb_gripper", "robot_obs", "scene_obs", "action"]


@pytest.mark.parametrize(
    ("repeat", "motions", "grips", "spans"),
    [
        (1, [0, 0.1, 0.2, 0.3, 0.4, 0.5], [1, 1, -1, 1, -1, -1], [(1, 3), (2, 6)]),
        (2, [0.05, 0.25, 0.45], [1, 1, -1], [(1, 2)]),
        (3, [0.1, 0.4], [1, -1], [(1, 2)]),
    ],
)
def test_thinning_against_values_worked_by_hand(repeat, motions, grips, spans):
    actions = np.float32([np.arange(6) / 10, [1, 1, -1, 1, -1, -1]]).T
    labels = [Label(start=1, stop=3, text="early"), Label(start=2, stop=6, text="to the end")]
    play = thinned(Play({"x": np.arange(6)[:, None], "action": actions}, labels), repeat, SPEC)
    assert play.frames["x"][:, 0].tolist() == list(range(0, 6, repeat))
    np.testing.assert_allclose(play.frames["action"].T, [motions, grips], atol=1e-6)
    assert [(label.start, label.stop) for label in play.labels] == spans


def test_thinning_follows_the_kinds_of_action():
    kinds = (ActionDimension(kind="absolute"), ActionDimension(kind="switch", limits=(0, 80)))
    actions = np.float32([[10, 20, 30, 40, 50, 60], [0, 0, 80, 80, 80, 0]]).T
    play = thinned(Play({"action": actions}, []), 3, SPEC.changed(actions=kinds))
    assert play.frames["action"].tolist() == [[30, 0], [60, 80]]


def test_it_is_the_same_play_and_its_held_actions_move_the_hand_as_far(tmp_path):
    def play(frames, repeat):
        sizes = {"frames": frames, "episode_frames": frames, "validation_frames": 0}
        settings = load_recipe("tiny").collect.model_copy(update=sizes | {"action_repeat": repeat})
        return collect(settings, "D", tmp_path / str(repeat), workers=1)

    whole, thin = play(90, 1), play(30, 3)
    assert (thin.frame_rate, thin.index.origin.action_repeat) == (10, 3)
    every, kept = whole.read(0, 90, FIELDS), thin.read(0, 30, FIELDS)
    for name in FIELDS[:-1]:
        np.testing.assert_array_equal(kept[name], every[name][::3])

    simulator = open_benchmark("desk").simulator("D", "tiny")
    simulator.reset({name: values[0] for name, values in kept.items()})
    for action in kept["action"][:-1].repeat(3, axis=0):
        simulator.step(action)
    hand, recorded = simulator.observe({})["robot_obs"][:3], kept["robot_obs"][:, :3]
    simulator.close()
    assert np.linalg.norm(hand - recorded[-1]) < 0.02 < np.ptp(recorded, axis=0).max() / 5
