"""The adapter against recordings of CALVIN's simulator, at whichever commit CALVIN_ROOT holds."""

import gc
import json
from contextlib import closing

import numpy as np
import pytest

from dreamformer import registry
from dreamformer.runtime.images import resize
from dreamformer_schemas.base import UserError
from support import SHARED, needs_calvin, needs_reference

pytestmark = needs_calvin
REPLAYS = sorted((SHARED / "recorded" / "replays").glob("*.npz"))
VECTORS = ("robot_obs", "scene_obs")
FORWARD = np.array([0, 1, 0, 0, 0, 0, -1], np.float32)


@pytest.fixture(scope="module")
def calvin():
    return registry.build(registry.configure("benchmark", "calvin"))


def slider_window():
    return [np.load(path) for path in sorted((SHARED / "real" / "slider_window").rglob("*.npz"))]


def difference(one, other):
    return np.abs(one.astype(int) - other).mean()


def replay(calvin, simulator, recording):
    """The states after each action, and the steps at which the recording's tasks succeed."""
    simulator.reset({field: recording[f"start_{field}"] for field in VECTORS})
    start, waiting = simulator.snapshot(), list(recording["tasks"])
    states, successes = [], []
    for step, action in enumerate(recording["rel_actions"], 1):
        simulator.step(action)
        states.append(simulator.observe({}))
        if waiting and calvin.task_done(waiting[0], start, simulator.snapshot()):
            start, waiting = simulator.snapshot(), waiting[1:]
            successes.append(step)
    return {field: np.stack([state[field] for state in states]) for field in VECTORS}, successes


@needs_reference
@pytest.mark.parametrize(("order", "renderer"), [(0, "tiny"), (1, "tiny"), (2, "egl")])
def test_recordings_replay_exactly_in_any_order(calvin, order, renderer):
    assert len(REPLAYS) == 13
    with closing(calvin.simulator("D", renderer)) as simulator:
        for path in np.random.default_rng(order).permutation(REPLAYS):
            recording = np.load(path)
            states, successes = replay(calvin, simulator, recording)
            if path.stem == "turn_off_led" and calvin.version().startswith("1431a46"):
                assert successes == []  # that commit ignores the first press
                continue
            assert successes == recording["success_steps"].tolist(), path.stem
            for field in VECTORS:
                np.testing.assert_array_equal(states[field], recording[field].astype(np.float32))


@needs_reference
def test_tiny_renderer_draws_the_recorded_pictures(calvin):
    recording = np.load(REPLAYS[0])
    with closing(calvin.simulator("D", "tiny")) as simulator:
        replay(calvin, simulator, recording)
        seen = simulator.observe(calvin.spec.cameras)
    for camera in calvin.spec.cameras:
        np.testing.assert_array_equal(seen[camera], recording[f"{camera}_last"])


@needs_reference
def test_the_released_actions_move_the_slider(calvin):
    frames = slider_window()
    with closing(calvin.simulator("D", "tiny")) as simulator:
        simulator.reset(frames[0])
        start = simulator.snapshot()
        for frame in frames[:64]:
            simulator.step(frame["rel_actions"])
        assert calvin.tasks_done(start, simulator.snapshot()) == {"move_slider_left"}


@needs_reference
@pytest.mark.parametrize(("renderer", "low", "high"), [("egl", 0, 2), ("tiny", 15, 25)])
def test_only_egl_matches_the_released_frames_and_from_the_first(calvin, renderer, low, high):
    frame = slider_window()[0]
    with closing(calvin.simulator("D", renderer)) as simulator:
        simulator.reset(frame)
        first, second = (simulator.observe(calvin.spec.cameras) for _ in range(2))
    assert low < difference(first["rgb_static"], frame["rgb_static"]) < high
    for camera in calvin.spec.cameras:
        np.testing.assert_array_equal(first[camera], second[camera])


@needs_reference
def test_sentences_are_the_official_ones(calvin):
    official = json.loads((SHARED / "recorded" / "eval_instructions.json").read_text())
    assert {task: calvin.sentence(task) for task in official} == official


@pytest.mark.parametrize("renderer", ["egl", "tiny"])
def test_any_size_shows_the_same_view(calvin, renderer):
    with closing(calvin.simulator("D", renderer)) as simulator:
        simulator.reset(calvin.chains()[0].start)
        native = simulator.observe(calvin.spec.cameras)
        for size in [(64, 64), (96, 128), (256, 256)]:
            seen = simulator.observe(dict.fromkeys(calvin.spec.cameras, size))
            for camera in calvin.spec.cameras:
                assert (seen[camera].shape, seen[camera].dtype) == ((*size, 3), np.uint8)
                assert (
                    difference(resize(seen[camera], (32, 32)), resize(native[camera], (32, 32))) < 8
                )


@pytest.mark.parametrize(("scene", "renderer"), [("A", "tiny"), ("B", "egl"), ("C", "tiny")])
def test_steps_render_nothing_and_print_nothing(calvin, scene, renderer, monkeypatch, capfd):
    with closing(calvin.simulator(scene, renderer)) as simulator:
        capfd.readouterr()
        simulator.reset(calvin.chains()[0].start)
        monkeypatch.delattr("pybullet.getCameraImage")
        before, action = simulator.observe({}), FORWARD.copy()
        simulator.step(action)
        after = simulator.observe({})
    assert after["robot_obs"][1] > before["robot_obs"][1]
    assert {field: len(value) for field, value in after.items()} == calvin.spec.vectors
    np.testing.assert_array_equal(action, FORWARD)
    assert capfd.readouterr() == ("", "")


def test_a_closed_simulator_does_not_take_a_newer_one_with_it(calvin):
    start = calvin.chains()[0].start
    old, new = calvin.simulator("D", "tiny"), calvin.simulator("D", "tiny")
    old.reset(start)
    with pytest.raises(UserError, match="Close that one first"):
        new.reset(start)
    old.close()
    new.reset(start)
    old.close()
    del old
    gc.collect()
    new.step(FORWARD)
    assert new.observe({})["robot_obs"][-1] == -1
    new.close()


def test_unknown_scenes_and_renderers_are_refused(calvin):
    with pytest.raises(UserError, match="no scene 'E'"):
        calvin.simulator("E", "tiny")
    with pytest.raises(UserError, match="Choose from: egl, tiny"):
        calvin.simulator("D", "vulkan")
