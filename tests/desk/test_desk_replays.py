"""Actions recorded in CALVIN's simulator, replayed blind on the desk."""

import numpy as np
import pytest

from support import SHARED, needs_reference

pytestmark = needs_reference

NAMES = [
    "close_drawer",
    "open_drawer",
    "move_slider_left",
    "turn_on_led",
    "turn_off_led",
    "turn_on_lightbulb",
    "lift_red_block_table",
    "lift_blue_block_slider",
    "lift_pink_block_table__place_in_drawer",
    "lift_red_block_slider__stack_block",
    "push_pink_block_right",
    "rotate_blue_block_left",
    "push_into_drawer",
]


def recording(name):
    return dict(np.load(SHARED / "recorded" / "replays" / f"{name}.npz"))


@pytest.mark.parametrize("name", NAMES)
def test_a_recording_does_the_same_tasks_at_the_same_steps(benchmark, desk, name):
    real, simulator = recording(name), desk("D")
    simulator.reset({field: real[f"start_{field}"] for field in ("robot_obs", "scene_obs")})
    wait = np.array([0, 0, 0, 0, 0, 0, real["rel_actions"][-1, 6]])
    tasks, start, done, seen = list(real["tasks"]), simulator.snapshot(), [], []
    for step, action in enumerate([*real["rel_actions"], wait], start=1):
        simulator.step(action)
        seen.append(simulator.observe({}))
        if tasks and benchmark.task_done(tasks[0], start, simulator.snapshot()):
            tasks, start, done = tasks[1:], simulator.snapshot(), [*done, step]

    late = name == "push_into_drawer"  # the recording ends as the falling block lands
    assert not tasks
    assert np.abs(done - real["success_steps"]).max() <= late
    robot, scene = (
        np.abs([frame[field] for frame in seen[:-1]] - real[field])
        for field in ("robot_obs", "scene_obs")
    )
    assert robot[:, :3].max() < 0.001
    assert scene[:, :6].max() < 0.006
    assert scene[:, 6:].reshape(-1, 3, 6)[..., :3].max() < (0.01 if late else 0.002)


def test_human_play_from_the_data_set_moves_the_slider(benchmark, desk):
    frames = [np.load(file) for file in sorted((SHARED / "real" / "slider_window").glob("*.npz"))]
    simulator = desk("D")
    simulator.reset(frames[0])
    start = simulator.snapshot()
    for frame in frames[:-1]:
        simulator.step(frame["rel_actions"])
    assert benchmark.tasks_done(start, simulator.snapshot()) == {"move_slider_left"}
    assert simulator.observe({})["scene_obs"][0] == pytest.approx(0.206, abs=0.01)


@pytest.mark.parametrize("camera", ["rgb_static", "rgb_gripper"])
def test_blocks_cover_the_same_pixels_as_in_calvin(desk, camera):
    def blocks(picture):
        return (picture[..., 1] < 15) & (picture.max(axis=-1) > 100)

    simulator, both, either = desk("D"), 0, 0
    for real in map(recording, NAMES):
        simulator.reset({field: real[field][-1] for field in ("robot_obs", "scene_obs")})
        theirs = blocks(real[f"{camera}_last"])
        ours = blocks(simulator.observe({camera: theirs.shape})[camera])
        both, either = both + (ours & theirs).sum(), either + (ours | theirs).sum()
    assert both / either > 0.85
