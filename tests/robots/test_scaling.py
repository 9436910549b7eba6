"""From a robot's units to the networks' and back."""

import numpy as np
import pytest

import toys
from dreamformer.data.ranges import fit_scaling, refuse_beyond
from dreamformer.data.scaling import Normalised, normalise, standing_still, to_robot
from dreamformer.data.windows import read_windows
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ActionDimension, DataSpec

SPEC = DataSpec(
    cameras={},
    vectors={"joints": 2},
    action_size=4,
    actions=(
        ActionDimension(kind="increment"),
        ActionDimension(kind="absolute", follows=("joints", 1)),
        ActionDimension(kind="switch", limits=(0, 100)),
        ActionDimension(kind="absolute"),
    ),
)
SEEN = {"joints": (0, 1)}


def recording(count=1000):
    wave = np.sin(np.arange(count) * np.pi / 10)
    joints = np.stack([np.full(count, 7), 90 + 30 * wave], 1)
    columns = [0.5 + 1.5 * wave, joints[:, 1] + 3 * wave, 100 * (wave > 0), np.full(count, 42)]
    return {"joints": joints.astype("f4"), "action": np.stack(columns, 1).astype("f4")}


def fitted(frames, readings=SEEN):
    return fit_scaling(toys.in_memory(SPEC, [len(frames["action"])], frames), readings)


def test_each_kind_has_its_own_centre_and_reach():
    scaling = fitted(recording())
    assert scaling.actions.centre == pytest.approx((0, 0, 50, 42))
    assert scaling.actions.reach == pytest.approx((2, 3, 50, 0))
    assert scaling.readings["joints"].centre == pytest.approx((7, 90))
    assert scaling.readings["joints"].reach == pytest.approx((0, 30))


def test_a_target_is_an_offset_only_from_a_reading_that_the_networks_see():
    scaling = fitted(recording(), {"joints": (0,)})
    assert not scaling.follows
    assert (scaling.actions.centre[1], scaling.actions.reach[1]) == pytest.approx((90, 33))


@pytest.mark.parametrize("readings", [SEEN, {}])
def test_actions_come_back_in_the_robots_units(readings):
    frames = recording()
    scaling = fitted(frames, readings)
    seen = normalise(frames, scaling)["action"]
    assert np.abs(seen).max() <= 1 and set(seen[:, 2]) == {-1, 1}
    np.testing.assert_allclose(to_robot(seen, frames, scaling), frames["action"], atol=1e-4)


def test_an_action_keeps_to_what_was_recorded_and_a_constant_stays():
    scaling = fitted(recording())
    action = to_robot(np.array([-1, 1, 1, 0.7]), {"joints": np.array([7, 200])}, scaling)
    assert action == pytest.approx([-1, 123, 100, 42])


def test_rare_spikes_change_no_range_and_are_bounded():
    frames = recording()
    clean = fitted(frames)
    frames["action"][[101, 502], :2] = 1e6
    frames["action"][303, 3] = frames["joints"][707] = -1e9
    scaling = fitted(frames)
    assert scaling.actions.reach == pytest.approx(clean.actions.reach)
    assert scaling.readings == clean.readings
    assert scaling.highest == pytest.approx(clean.highest)
    assert np.abs(normalise(frames, scaling)["joints"]).max() == 4


def test_a_rare_motion_that_lasts_is_no_spike():
    frames = recording()
    frames["action"][:, 0] = 0.001 * np.cos(np.arange(1000))
    frames["action"][500:505, 0] = 8
    assert fitted(frames).actions.reach[0] == 8


def test_standing_still_holds_targets_and_switches():
    assert standing_still(np.array([0.5, 80, 100, 42]), SPEC).tolist() == [0, 80, 100, 42]


@pytest.mark.parametrize("readings", [SEEN, {}])
def test_padding_leaves_an_absolute_joint_where_it_is(readings):
    frames = recording()
    scaling = fitted(frames, readings)
    data = Normalised(toys.in_memory(SPEC, [1000], frames), scaling)
    window = read_windows(data, np.array([2]), 8, ["action"], np.array([4]))["action"][0]
    padding = to_robot(window[3:], {"joints": frames["joints"][5]}, scaling)
    target = frames["joints"][5, 1] if readings else frames["action"][4, 1]
    np.testing.assert_allclose(padding, np.tile([0, target, 100, 42], (5, 1)), atol=1e-4)


def one_dimension(kind, episode, count):
    spec = DataSpec(cameras={}, action_size=1, actions=(ActionDimension(kind=kind),))
    return toys.in_memory(
        spec, [len(episode)] * count, {"action": np.tile(episode, count)[:, None]}
    )


def test_the_ends_of_many_equal_episodes_are_sampled():
    scaling = fit_scaling(one_dimension("absolute", np.linspace(0, 90, 900), 350), {})
    assert (scaling.lowest, scaling.highest) == ((0,), (90,))


def test_a_pulse_in_every_episode_is_no_spike():
    episode = 0.001 * np.cos(np.arange(300))
    episode[[80, 200]] = 1, -1
    scaling = fit_scaling(one_dimension("increment", episode, 20), {})
    assert (scaling.actions.reach, scaling.lowest, scaling.highest) == ((1,), (-1,), (1,))


def test_other_data_that_would_be_clipped_is_refused():
    scaling = fit_scaling(one_dimension("absolute", np.linspace(0, 90, 50), 3), {})
    refuse_beyond(scaling, one_dimension("absolute", np.linspace(20, 95, 50), 3))
    with pytest.raises(UserError, match=r"from 20 to 120, but .* only 0 to 90"):
        refuse_beyond(scaling, one_dimension("absolute", np.linspace(20, 120, 50), 3))
