"""Data as a run opens it: imported, checked, fitted to the model, and truly held out."""

import os
import shutil
import time

import numpy as np
import pytest

from dreamformer.data import leaks, store, writer
from dreamformer.data.episode_files import NewEpisode
from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.data.sources import open_data
from dreamformer.data.store import Store
from dreamformer.data.writer import new_store
from dreamformer.diagnostics.diagnose import diagnose
from dreamformer.dream import DreamSettings, dream
from dreamformer.run import Run
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec, Label, Origin
from dreamformer_schemas.store import StorePlan
from lerobot_sets import CAMERA, Recording, edit_json, motion

pytestmark = pytest.mark.usefixtures("in_process")

SPEC = DataSpec(cameras={"eye": (16, 16)}, vectors={"arm": 2}, action_size=2)
BRIEF = DreamSettings(context=2, horizon=4)


def begin(run, data, *changes, steps=1):
    recipe = RecipeChoice("tiny", changes, steps=steps)
    return train("wm", run, recipe, DataChoice([data]), device="cpu")


def imports(run):
    return sorted(path.name for path in (run / "imports").iterdir())


def test_a_run_imports_at_its_recipes_size_and_then_needs_nothing_else(tmp_path):
    root, run = Recording().write(tmp_path / "set"), tmp_path / "run"
    begin(run, root, "data.longest_side=24")
    record, (name,) = Run.open(run).stage("wm").data, imports(run)
    assert (record.paths, record.frame_rate) == ((f"imports/{name}",), 10)
    assert (record.spec.cameras, record.training_frames) == ({CAMERA: (16, 24)}, 45)
    assert begin(run, root, "data.longest_side=24", steps=2).step == 2
    copy = DataChoice([shutil.move(root, tmp_path / "moved")])
    train("agent", run, RecipeChoice(steps=1), copy, device="cpu")
    assert dream(run, BRIEF, copy, device="cpu").held_out
    assert imports(run) == [name]

    shutil.rmtree(run / "imports")  # to save space, say
    assert train("agent", run, RecipeChoice(steps=2), copy, device="cpu").step == 2
    shutil.rmtree(tmp_path / "moved")
    run = shutil.move(run, tmp_path / "elsewhere")
    assert train("agent", run, RecipeChoice(steps=3), device="cpu").step == 3
    assert diagnose(run, frames=16, device="cpu").held_out


def test_an_interrupted_import_resumes_and_a_hub_address_works(tmp_path, hub, monkeypatch):
    hub.sets["me/cups", "v3.0"], run = Recording().write(tmp_path / "set"), tmp_path / "run"
    address = type(run)("hf://datasets/me/cups")

    def interrupted(prepare, jobs, workers):
        yield jobs[0], prepare()(jobs[0])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writer, "run_jobs", interrupted)
        begin(run, address)
    (first,) = run.glob("imports/*/episodes/0*/action.bin")
    written = first.stat().st_mtime_ns
    begin(run, address)
    assert first.stat().st_mtime_ns == written and len(imports(run)) == 1
    assert Run.open(run).stage("wm").data.spec.cameras == {CAMERA: (21, 32)}  # as tiny collects


def test_other_recordings_are_fitted_to_the_model_or_refused_before_their_import(tmp_path):
    run = tmp_path / "run"
    begin(run, Recording().write(tmp_path / "set"))
    for name, recording, stage, message in [
        ("more", Recording(first=5), "wm", "trained on other data"),
        ("slow", Recording(fps=5), "agent", "5 frames a second, but .* learnt at 10"),
        ("side", Recording(cameras={"side": 2}), "agent", f"cameras side .* takes {CAMERA}"),
    ]:
        with pytest.raises(UserError, match=message):
            train(stage, run, data=DataChoice([recording.write(tmp_path / name)]), device="cpu")
    assert len(imports(run)) == 1
    extra = Recording(first=5, cameras={CAMERA: 2, "side": 2}).write(tmp_path / "extra")
    train("agent", run, RecipeChoice(steps=1), DataChoice([extra]), device="cpu")
    assert Run.open(run).stage("agent").data.spec == Run.open(run).stage("wm").data.spec


def test_two_recordings_of_one_robot_train_together(tmp_path):
    paths = [Recording(first=first).write(tmp_path / str(first)) for first in (0, 5)]
    data, record = choose_data(tmp_path / "run", DataChoice(paths), None)
    assert (record.training_frames, held_out(data)) == (90, [(45, 75), (120, 150)])
    assert choose_data(tmp_path / "run", DataChoice(paths), record)[1] == record


def test_a_recipe_that_cannot_take_the_data_is_refused_before_the_import(tmp_path):
    with pytest.raises(UserError, match="rgb_static"):
        begin(
            tmp_path / "run",
            Recording().write(tmp_path / "set"),
            "tokenizer.cameras=['rgb_static']",
        )
    assert not (tmp_path / "run/imports").exists()


def frames(seed, length=20):
    rng = np.random.default_rng(seed)
    return {
        "eye": rng.integers(256, size=(length, 16, 16, 3), dtype=np.uint8),
        "arm": rng.normal(size=(length, 2)),
        "action": rng.uniform(-1, 1, (length, 2)),
    }


def write(path, training, validation=(), **options):
    with new_store(path, SPEC, **options) as new:
        for subset, episodes in (("training", training), ("validation", validation)):
            for each in episodes:
                new.add(each, [Label(start=0, stop=len(each["eye"]), text="go")], subset=subset)
    return path


def opened(run, path, inherited=None, **choice):
    return choose_data(run, DataChoice([path], **choice), inherited)


def held_out(data):
    return [(e.start, e.stop) for e in data.index.episodes if e.subset == "validation"]


def test_only_the_frames_that_are_trained_on_leave_validation(tmp_path):
    partly = frames(2)
    for name, values in partly.items():
        values[5:8] = frames(0)[name][10:13]
    same_numbers = frames(3) | {"arm": np.zeros((20, 2)), "action": np.ones((20, 2))}
    trained = [frames(0), frames(1), same_numbers]
    unseen = same_numbers | {"eye": frames(4)["eye"]}
    recoded = frames(0) | {"eye": frames(0)["eye"] ^ 1}
    path = write(tmp_path / "a", trained, [frames(1), partly, unseen, recoded])
    data, record = opened(tmp_path, path)
    assert held_out(data) == [(80, 85), (88, 100), (100, 120)]
    assert sorted((x.start, x.stop) for x in data.index.labels if x.start >= 60) == held_out(data)
    assert (record.fingerprint, record.training_frames) == (Store(path).fingerprint(), 60)
    np.testing.assert_array_equal(data.read(88, 100, ["eye"])["eye"], partly["eye"][8:])


def test_a_large_set_is_sampled_and_a_repeated_episode_is_still_found(tmp_path, monkeypatch):
    def still(seed):  # so that only the pictures tell frames apart
        return frames(seed, 200) | {"arm": np.zeros((200, 2)), "action": np.ones((200, 2))}

    path = write(tmp_path / "a", map(still, range(10)), [still(20), still(7), still(21)])
    monkeypatch.setattr(leaks, "MOST_READ", 100)
    read, counts = Store.read, []

    def counting(self, start, stop, fields):
        counts.append((stop - start) * ("eye" in fields))
        return read(self, start, stop, fields)

    monkeypatch.setattr(Store, "read", counting)
    assert held_out(opened(tmp_path, path)[0]) == [(2000, 2200), (2400, 2600)]
    assert sum(counts) <= 250


def test_calvins_validation_is_compared_with_its_training_folder(root, tmp_path):
    for number in range(100, 110):
        name = f"episode_{number:07d}.npz"
        shutil.copy(root / "training" / name, root / "validation" / name)
    assert held_out(opened(tmp_path, root)[0]) == []


def test_no_command_calls_the_runs_training_frames_held_out(tmp_path):
    run = tmp_path / "run"
    begin(run, write(tmp_path / "a", [frames(0), frames(1)], [frames(1)]))
    assert not dream(run, BRIEF, device="cpu").held_out
    assert not diagnose(run, frames=16, device="cpu").held_out
    logged = (run / "wm/metrics.jsonl").read_text()
    assert "validation" not in logged
    other = DataChoice([write(tmp_path / "b", [frames(2)], [frames(0)])])
    assert not dream(run, BRIEF, other, device="cpu").held_out
    new = DataChoice([write(tmp_path / "c", [frames(2)], [frames(3)])])
    assert dream(run, BRIEF, new, device="cpu").held_out
    train("agent", run, RecipeChoice(steps=1), other, device="cpu")
    assert held_out(choose_data(run, DataChoice(), Run.open(run).stage("agent").data)[0]) == []


@pytest.mark.parametrize("recorded", [True, False])
def test_data_at_another_frame_rate_is_refused(tmp_path, recorded):
    run, slow = tmp_path / "run", write(tmp_path / "slow", [frames(1)], frame_rate=5)
    begin(run, write(tmp_path / "a", [frames(0)]))
    if not recorded:  # as in format version 1
        edit_json(run / "wm/stage.json", lambda stage: stage["data"].pop("frame_rate"))
    for command in (
        lambda data: train("agent", run, data=data, device="cpu"),
        lambda data: dream(run, BRIEF, data, device="cpu"),
        lambda data: diagnose(run, data, device="cpu"),
    ):
        with pytest.raises(UserError, match=r"has 5 frames a second, .* learnt at 30"):
            command(DataChoice([slow]))


def test_a_copy_at_another_rate_is_not_the_same_data(tmp_path):
    record = opened(tmp_path, write(tmp_path / "a", [frames(0)]))[1]
    with pytest.raises(UserError, match="has 5 frames a second"):
        opened(tmp_path, write(tmp_path / "b", [frames(0)], frame_rate=5), record)


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest["index"]["labels"][0].update(text="stop"),
        lambda manifest: manifest["index"]["episodes"][0].update(subset="validation"),
        lambda manifest: manifest.update(frame_rate=5),
    ],
)
def test_an_edited_manifest_is_noticed(tmp_path, change):
    edit_json(write(tmp_path, [frames(0)]) / "store.json", change)
    with pytest.raises(UserError, match=r"store\.json has changed since it was written"):
        open_data([tmp_path])


@pytest.mark.parametrize("name", ["eye", "arm"])
def test_an_edited_file_is_noticed_without_reading_all(tmp_path, monkeypatch, name):
    path = write(tmp_path / "a", map(frames, range(5)))
    edited = path / f"episodes/000001/{name}.bin"
    edited.write_bytes(bytes(edited.stat().st_size))
    os.utime(edited, (time.time() + 9,) * 2)
    monkeypatch.setattr(store, "PICTURE_BYTES_REVIEWED", 20 * 16 * 16 * 3)
    digest, read = store.digest, []
    monkeypatch.setattr(store, "digest", lambda path: read.append(path.name) or digest(path))
    with pytest.raises(UserError, match=rf"000001/{name}\.bin has changed"):
        opened(tmp_path, path)
    assert read.count("eye.bin") == 1


def test_targets_that_version_1_stored_as_increments_are_targets_in_a_new_run(tmp_path):
    def make(number):
        state, action = motion(number, 60)
        return NewEpisode([frames(number, 60) | {"arm": state / 50, "action": action[:, :2] / 50}])

    plan = StorePlan(version=1, spec=SPEC, origin=Origin())
    old = writer.write_store(tmp_path / "a", plan, [60] * 3, lambda: make)
    data, record = opened(tmp_path, tmp_path / "a")
    assert [each.kind for each in record.spec.actions] == ["absolute"] * 2
    assert data.fingerprint() == old.fingerprint()
    begun = record.model_copy(update={"spec": SPEC})
    assert opened(tmp_path, tmp_path / "a", begun)[1].spec == SPEC
    stated = opened(tmp_path, tmp_path / "a", actions="absolute,increment", sensors=["arm"])[1].spec
    assert [(each.kind, each.follows) for each in stated.actions] == [
        ("absolute", ("arm", 0)),
        ("increment", None),
    ]
