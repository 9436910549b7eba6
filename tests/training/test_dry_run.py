"""`train --dry-run`, against the training that follows it."""

import shutil
import tempfile

import pytest

from dreamformer.data.selection import DataChoice
from dreamformer.interfaces.algorithm import Phase
from dreamformer.training.dry_run import dry_run, timing
from dreamformer.training.dry_run.forecast import updates_left
from dreamformer.training.schedule import Schedule
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_cli.train import describe_dry_run
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import AlgorithmConfig
from dreamformer_schemas.run import TrainingState
from lerobot_sets import Recording


@pytest.fixture(autouse=True)
def brief(tmp_path_factory, monkeypatch, no_workers):
    monkeypatch.setattr(timing, "MOST", 1)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path_factory.mktemp("scratch")))
    yield
    assert not list(scratch.glob("dreamformer*"))


def contents(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def size(paths):
    return sum(path.stat().st_size for path in paths)


def test_a_new_run_leaves_nothing_and_its_sizes_are_those_of_the_real_one(tmp_path, play):
    changes = ["wm.tokenizer_first=0.25", "wm.checkpoint_every=2", "wm.snapshot_every=4"]
    arguments = "wm", tmp_path / "a" / "b", RecipeChoice("tiny", changes, 8), DataChoice([play])
    found = dry_run(*arguments, device="cpu")
    assert not contents(tmp_path) and "Time: about" in describe_dry_run(found)
    summary, folder = train(*arguments, device="cpu"), tmp_path / "a" / "b" / "wm"
    assert [(p.name, p.updates) for p in found.phases] == [("tokenizer", 2), ("dynamics", 6)]
    assert found.parameters == summary.parameters and found.peak_memory.host > 10**8
    real = {  # with the file that is being written
        "checkpoints": 3 * size(sorted(folder.glob("checkpoints/*"))[-1:]),
        "weights and snapshots": size([*folder.glob("snapshots/*"), *[*folder.glob("model*")] * 2]),
        "latent cache, twice while it is made": 2 * size(folder.glob("latents/*")),
    }
    assert {name: found.disk[name] for name in real} == pytest.approx(real, rel=0.06)


def test_a_run_that_exists_is_left_as_it_is(run, tmp_path):
    before = contents(tmp_path)
    assert "has finished, at step 10" in describe_dry_run(dry_run("wm", run))
    more = dry_run("agent", run, RecipeChoice(steps=25))
    assert (more.step, more.phases[0].updates) == (10, 15) and "encoding frames" not in more.seconds
    shared = dry_run("agent", tmp_path / "new", world_model=run)
    assert (shared.step, shared.phases[0].updates) == (0, 10)
    with pytest.raises(UserError, match="was trained with other settings"):
        dry_run("wm", run, RecipeChoice(overrides=["wm.batch_size=2"]))
    assert contents(tmp_path) == before

    shutil.rmtree(run / "agent"), (run / "wm" / "model.safetensors").unlink()
    with pytest.raises(UserError, match=f"^{run} has no trained world model"):
        dry_run("agent", run)


def test_only_a_sample_of_the_play_is_collected(tmp_path):
    changes = ["collect.frames=1000000", "collect.episode_frames=16"]
    found = dry_run("wm", tmp_path / "run", RecipeChoice("tiny", changes))
    frame = 3 * (32 * 32 + 24 * 24) + 4 * (15 + 24 + 7)
    assert found.disk["data"] == 1_000_160 * frame and found.seconds["collecting play"] > 10
    assert not contents(tmp_path)


def test_only_a_sample_of_a_data_set_is_imported(tmp_path):
    Recording().write(tmp_path / "arm")
    before = contents(tmp_path)
    found = dry_run("wm", tmp_path / "run", RecipeChoice("tiny"), DataChoice([tmp_path / "arm"]))
    assert found.disk["data"] > 0 and "importing" in found.seconds and contents(tmp_path) == before


@pytest.mark.parametrize(
    ("steps", "minutes", "updates", "cut_short"),
    [
        (100, 0, [40, 60], False),
        (0, 1, [12, 72], False),  # 24 s at 2 s each, and 36 s at a half
        (100, 2, [24, 76], True),  # the second phase takes up the first one's updates
        (100, 10, [40, 60], False),
    ],
)
def test_each_phase_ends_by_its_nearer_limit(steps, minutes, updates, cut_short):
    config = AlgorithmConfig(name="any", steps=steps, minutes=minutes, batch_size=1)
    schedule = Schedule(config, [Phase(0, None, name="a"), Phase(0.4, None, name="b")])
    phases, cut = updates_left(schedule, TrainingState(), {"a": 2, "b": 0.5})
    assert ([phase.updates for phase in phases], cut) == (updates, cut_short)
