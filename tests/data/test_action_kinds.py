"""The kinds of action that the writer and the importer work out, or are told."""

import numpy as np
import pytest

from dreamformer.data.importing import import_data
from dreamformer.data.info import data_info
from dreamformer.data.sources import open_data
from dreamformer.data.writer import finish_store, new_store
from dreamformer_cli.app import app
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ActionDimension, DataSpec, Label
from lerobot_sets import STATE, Recording, edit_json

FRAMES, JOINTS = 150, 3


def path_of(rng):
    """Joints in radians, within [-1, 1], that go from one place to another and rest there."""
    stops = np.repeat(rng.uniform(-0.9, 0.9, (7, JOINTS)), 2, axis=0)
    times = np.linspace(0, len(stops) - 1, FRAMES + 2)
    times -= np.sin(2 * np.pi * times) / (2 * np.pi)  # they start and stop gently
    return np.stack([np.interp(times, np.arange(len(stops)), each) for each in stops.T], axis=1)


def waves(rng):
    """Joints that never rest, and differ only in phase: each is another's velocity."""
    return 0.8 * np.sin(
        np.arange(FRAMES + 2)[:, None] / 6 + np.arange(JOINTS) * np.pi / 2 + rng.random()
    )


def episodes(action, path=path_of, unit=1.0, readings=lambda joints: joints[:FRAMES], count=4):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        joints = path(rng)
        frames = {"action": unit * action(joints, rng)}
        yield frames | ({"joints": unit * readings(joints)} if readings else {})


def write(folder, made, **described):
    made = list(made)
    vectors = {name: values.shape[1] for name, values in made[0].items() if name != "action"}
    size = made[0]["action"].shape[1]
    spec = DataSpec(
        cameras={}, vectors=vectors, action_size=size, sensors=(vectors and ["joints"]) or None
    )
    with new_store(folder, spec.changed(**described)) as writer:
        for frames in made:
            writer.add(frames)
    return open_data([folder]).index.spec


def kinds(spec):
    return "".join(each.kind[0] for each in spec.dimensions)


def targets(joints, rng):
    return joints[2:] + rng.normal(0, 0.005, (FRAMES, JOINTS))


def steps(joints, rng):
    return np.diff(joints, axis=0)[:FRAMES]


def gripper(low, high):
    return np.where(np.arange(FRAMES) // 40 % 2, high, low)


def spiked(action):
    def made(joints, rng):
        values = action(joints, rng)
        values[rng.integers(FRAMES)] += 1000 * (rng.random() < 0.4)
        return values

    return made


def with_speeds(joints):
    return np.c_[joints[:FRAMES], np.diff(joints, axis=0)[:FRAMES]]


ROBOTS = {
    "targets": ("aaa", targets, {}),
    "increments": ("iii", steps, {}),
    "velocities": ("iii", lambda j, rng: 30 * steps(j, rng), {}),
    "targets in waves": ("aaa", targets, {"path": waves}),
    "increments in waves": ("iii", steps, {"path": waves}),
    "targets beside speeds": ("aaa", targets, {"readings": with_speeds}),
    "increments beside speeds": ("iii", steps, {"readings": with_speeds}),
    "targets in another order": ("aaa", lambda j, rng: np.roll(targets(j, rng), 1, 1), {}),
    "a mix": ("aii", lambda j, rng: np.c_[targets(j, rng)[:, 0], steps(j, rng)[:, 1:]], {}),
    "a gripper": ("iiis", lambda j, rng: np.c_[steps(j, rng), gripper(0, 0.08)], {}),
    "constants": ("aaaaa", lambda j, rng: np.c_[targets(j, rng), [[0, 0.7]] * FRAMES], {}),
    "an idle increment": ("iiii", lambda j, rng: np.c_[steps(j, rng), np.zeros(FRAMES)], {}),
    "spiky targets": ("aaas", spiked(lambda j, rng: np.c_[targets(j, rng), gripper(-1, 2)]), {}),
    "spiky increments": ("iiii", spiked(lambda j, rng: np.c_[steps(j, rng), [0] * FRAMES]), {}),
    "unsensed increments": ("iii", steps, {"readings": None}),
    "unsensed targets above zero": ("aaa", lambda j, rng: j[2:] + 2, {"readings": None}),
    "noise": ("iii", lambda j, rng: rng.uniform(-1, 1, (FRAMES, 3)), {}),
}


@pytest.mark.parametrize("unit", [1, 180 / np.pi, 1e-3])
@pytest.mark.parametrize("robot", ROBOTS)
def test_the_writer_finds_the_same_kinds_in_any_unit(tmp_path, robot, unit):
    expected, action, options = ROBOTS[robot]
    assert kinds(write(tmp_path, episodes(action, unit=unit, **options))) == expected


def test_a_store_keeps_the_units_and_only_a_switch_gets_limits(tmp_path):
    made = list(episodes(ROBOTS["spiky targets"][1], unit=100))
    spec = write(tmp_path, made)
    assert [each.limits for each in spec.actions] == [None, None, None, (-100, 200)]
    read = open_data([tmp_path]).read(0, FRAMES, ["action"])["action"]
    np.testing.assert_array_equal(read, made[0]["action"].astype("f4"))


@pytest.mark.parametrize(
    ("readings", "described", "entries"),
    [
        (lambda joints: joints[:FRAMES], {}, [0, 1, 2]),
        (lambda joints: np.roll(joints[:FRAMES], 1, 1), {}, [1, 2, 0]),
        (lambda joints: joints[:FRAMES] * [1, 57, 1] + [0, 0, 2], {}, [0, None, None]),
        (lambda joints: joints[:FRAMES], {"sensors": ()}, [None] * 3),
    ],
)
def test_a_target_follows_only_a_sensor_in_its_own_units(tmp_path, readings, described, entries):
    spec = write(tmp_path, episodes(targets, readings=readings), **described)
    assert kinds(spec) == "aaa"
    assert [each.follows and each.follows[1] for each in spec.actions] == entries


def test_increments_that_fill_the_unit_range_mean_what_they_always_meant(tmp_path):
    noise = ROBOTS["noise"][1]
    made = episodes(lambda j, rng: np.c_[noise(j, rng), np.full(FRAMES, 0.4), gripper(-1, 1)])
    spec = write(tmp_path / "a", made, binary_actions=(4,))
    assert (spec.actions, spec.binary_actions) == ((), (4,))
    small = write(tmp_path / "b", episodes(noise, unit=0.01))
    assert small.actions == (ActionDimension(kind="increment"),) * 3  # a run fits their range


def test_the_example_in_the_manual_of_0_2_writes_the_same_store(tmp_path):
    spec = DataSpec(cameras={"top": (48, 64)}, vectors={"joints": 6}, action_size=4)
    rng = np.random.default_rng(0)
    with new_store(tmp_path, spec, frame_rate=15) as writer:
        for subset in ("training", "training", "validation"):
            frames = {
                "top": rng.integers(256, size=(100, 48, 64, 3), dtype=np.uint8),
                "joints": rng.normal(size=(100, 6)),
                "action": rng.uniform(-1, 1, size=(100, 4)),
            }
            writer.add(frames, [Label(start=10, stop=60, text="wave")], subset=subset)
    assert open_data([tmp_path]).fingerprint().startswith("36e607e1f4c6b2f93191b658")


def test_a_sensed_gripper_does_not_make_targets_of_an_unsensed_arm(tmp_path):
    def arm_and_gripper(joints, rng):
        return np.c_[targets(joints, rng)[:, 0], np.sin(np.arange(FRAMES)[:, None] / [3, 4, 9])]

    made = episodes(arm_and_gripper, waves, readings=lambda joints: joints[:FRAMES, :1])
    with pytest.raises(UserError, match=r"absolute targets: .*\[3\]"):
        write(tmp_path, made)


def unsensed():
    return episodes(targets, readings=None)


def test_the_writer_asks_where_it_is_unclear_and_loses_nothing(tmp_path):
    with pytest.raises(UserError, match=r"\[0\], \[1\], \[2\].* 4 episodes are kept"):
        write(tmp_path, unsensed())
    with pytest.raises(UserError, match="does not show"):
        finish_store(tmp_path)
    with pytest.raises(UserError, match="not a switch"):
        finish_store(tmp_path, "switch")
    store = finish_store(tmp_path, "absolute,2=increment")
    assert (kinds(store.index.spec), store.index.frames) == ("aai", 4 * FRAMES)
    assert kinds(write(tmp_path, unsensed())) == "aai"  # the same code runs again
    with pytest.raises(UserError, match="not an unfinished store"):
        finish_store(tmp_path, "increment")


def test_the_answer_may_be_given_in_the_spec_instead(tmp_path):
    with pytest.raises(UserError, match="does not show"):
        write(tmp_path, unsensed())
    written = (tmp_path / "episodes/000000/action.bin").stat().st_mtime_ns
    stated = [ActionDimension(kind="absolute")] * 3
    assert kinds(write(tmp_path, unsensed(), actions=stated)) == "aaa"
    assert (tmp_path / "episodes/000000/action.bin").stat().st_mtime_ns == written
    with pytest.raises(UserError, match="settings differ"):
        write(tmp_path, unsensed(), actions=[ActionDimension(kind="increment")] * 3)


def test_the_range_that_is_checked_is_the_specs(tmp_path):
    stated = [ActionDimension(kind="absolute", name="elbow", limits=(-60, 60))] * 3
    write(tmp_path / "a", episodes(targets, unit=57), actions=stated)
    assert "action-range" not in {f.kind for f in data_info(tmp_path / "a", workers=1).findings}
    with pytest.raises(UserError, match=r"elbow\[.\] is .*, but is limited to \[-60, 60\]"):
        write(tmp_path / "b", episodes(targets, unit=570), actions=stated)


def test_the_writer_refuses_a_blank_label(tmp_path):
    with new_store(tmp_path, DataSpec(cameras={}, action_size=1)) as writer:
        with pytest.raises(UserError, match="label at frame 2 is blank"):
            writer.add({"action": np.zeros((9, 1))}, [Label(start=2, stop=5, text=" \n")])
        writer.add({"action": np.zeros((9, 1))})


@pytest.fixture
def stateless(tmp_path):
    """A LeRobot set with targets that no reading shows."""
    root = Recording(lengths=(60, 60)).write(tmp_path / "set")
    edit_json(root / "meta/info.json", lambda info: info["features"].pop(STATE))
    return root


def test_an_import_asks_where_it_is_unclear(stateless, tmp_path):
    with pytest.raises(UserError, match=r"targets: a, b\. State it with --actions"):
        import_data(stateless, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert [f.kind for f in data_info(stateless, check_frames=False).findings] == ["action-kinds"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("absolute", "aas"),
        ("velocity, absolute, absolute", "iaa"),
        ("0-1=increment", "iis"),
        ("absolute,b=increment", "ais"),
    ],
)
def test_kinds_may_be_stated(stateless, tmp_path, in_process, text, expected):
    assert kinds(import_data(stateless, tmp_path / "out", actions=text).index.spec) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("absolut", "Did you mean 'absolute'"),
        ("", "no kind of action"),
        ("absolute,absolute", "2 kinds for 3"),
        ("3=switch", "from 0 to 2"),
        ("a=absolute", r"targets: b\."),
    ],
)
def test_a_bad_statement_is_refused(stateless, tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        import_data(stateless, tmp_path / "out", actions=text)


def test_the_summary_shows_each_dimension_and_the_sensors(tmp_path, in_process, capsys):
    root = Recording().write(tmp_path / "set")
    app(["data", "import", str(root), "--out", str(tmp_path / "out")], standalone_mode=False)
    rows = [line.replace("│", " ").split() for line in capsys.readouterr().out.splitlines()]
    assert ["Sensors:", STATE] in rows
    assert ["1", "b", "absolute", f"{STATE}[1]"] in rows
    assert ["2", "jaw", "switch", "0", "or", "1"] in rows
