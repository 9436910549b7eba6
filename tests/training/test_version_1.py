"""Released runs had one count for a stage, and no record of its settings."""

import json
import shutil
import tarfile

import pytest
import safetensors.torch

from dreamformer.data.selection import DataChoice
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.loading import load_policy, load_world_model
from dreamformer.run import Run
from dreamformer.run.length import cut_short, is_finished
from dreamformer.runtime.files import digest
from dreamformer.runtime.weights import read_metadata, serialise, tensor_digest
from dreamformer.training.settings import RecipeChoice
from dreamformer.training.stages import train
from dreamformer_schemas.base import UserError
from support import ROOT


@pytest.fixture
def saved(tmp_path):
    with tarfile.open(ROOT / "tests" / "fixtures" / "v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def counts(state):
    return {name: phase.updates for name, phase in state.phases.items()}


def contents(folder):
    return {path: digest(path) for path in folder.rglob("*") if path.is_file()}


def edit(run, old, new):
    text = (run / "recipe.toml").read_text()
    assert old in text
    (run / "recipe.toml").write_text(text.replace(old, new))


def train_on(stage, run, store, **choice):
    return train(stage, run, RecipeChoice(**choice), DataChoice([run.with_name(store)]))


def test_each_phases_count_is_recovered_and_reading_writes_nothing(saved):
    before = contents(saved)
    for name, expected in {
        "tokenizer_first": {"tokenizer": 4, "dynamics": 0},
        "scenery": {"tokenizer": 195, "dynamics": 105},
        "gaia-1": {"tokenizer": 18, "dynamics": 27, "decoder": 15},
        "worlddreamer": {"tokenizer": 12, "dynamics": 24},  # none of the 24 was logged
        "lumos": {},
    }.items():
        run = Run.open(saved / name)
        assert (counts(run.progress("wm")), cut_short(run)) == (expected, [])
        assert is_finished(run, "wm") == (name in ("scenery", "gaia-1", "lumos"))
    assert load_policy(saved / "scenery") and load_world_model(saved / "gaia-1").decoder
    assert contents(saved) == before


@pytest.mark.parametrize("name", ["scenery", "gaia-1", "iris"])
def test_the_metrics_give_the_same_counts_once_the_checkpoints_are_gone(saved, name):
    before = Run.open(saved / name).progress("wm")
    shutil.rmtree(saved / name / "wm" / "checkpoints")
    assert Run.open(saved / name).progress("wm") == before


def test_one_that_was_ended_in_its_tokenizers_phase_is_refused_until_it_has_trained_on(saved):
    run = saved / "tokenizer_first"
    edit(run, "steps = 12\n", "steps = 1\n")  # as `--steps 1` left it
    for use in (lambda: train_on("agent", run, "play"), lambda: load_world_model(run)):
        with pytest.raises(UserError, match="dynamics phase has had no updates"):
            use()
    with pytest.raises(UserError, match="--steps 8"):
        train_on("wm", run, "play")
    assert counts(train_on("wm", run, "play", steps=8)) == {"tokenizer": 5, "dynamics": 3}
    assert load_world_model(run)


def test_a_middle_phase_that_was_skipped_is_made_up(saved):
    run = saved / "gaia-1"
    (path,) = run.glob("wm/checkpoints/*")
    tensors = safetensors.torch.load(path.read_bytes())
    tensors = {k: v for k, v in tensors.items() if not k.startswith("optimizer/dynamics/")}
    path.write_bytes(serialise(tensors, **read_metadata(path) | {"digest": tensor_digest(tensors)}))
    with pytest.raises(UserError, match="dynamics phase has had no updates"):
        load_world_model(run)
    summary = train_on("wm", run, "play", steps=64)
    assert summary.phases["dynamics"].updates and load_world_model(run).decoder


def test_an_agent_that_trained_in_dynamics_with_no_updates_is_refused_for_good(saved):
    run = saved / "scenery"
    copy, record = run / "agent" / "world_model.safetensors", run / "agent" / "stage.json"
    before = digest(copy)
    copy.write_bytes(serialise(safetensors.torch.load(copy.read_bytes()), step="150"))
    record.write_text(record.read_text().replace(before, digest(copy)))
    for _ in range(2):
        for use in (evaluate, load_policy, lambda run: train_on("agent", run, "repeated")):
            with pytest.raises(UserError, match="trained in a world model whose dynamics phase"):
                use(run)
        train_on("wm", run, "repeated", steps=301)
        (run / "wm" / "metrics.jsonl").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("steps", "seconds", "expected"), [(999, 1.1, ["wm"]), (0, 1.1, []), (300, 9, [])]
)
def test_the_clock_is_known_to_have_cut_one_short(saved, steps, seconds, expected):
    run = saved / "scenery"  # its 300 updates took 1.17 s
    edit(run, "steps = 300\nminutes = 0.0", f"steps = {steps}\nminutes = {seconds / 60}")
    assert cut_short(Run.open(run)) == expected


def test_training_records_both_stages_and_leaves_finished_weights_as_they_were(saved):
    run = saved / "scenery"
    weights = [digest(run / stage / "model.safetensors") for stage in ("wm", "agent")]
    assert train_on("agent", run, "repeated").device is None
    assert json.loads((run / "run.json").read_text())["version"] == 2
    assert Run.open(run).stage("wm").settings["wm"]["tokenizer_first"] == 0.65
    train_on("wm", run, "repeated")
    assert [digest(run / stage / "model.safetensors") for stage in ("wm", "agent")] == weights
    edit(run, "context = 2", "context = 1")
    with pytest.raises(UserError, match=r"agent\.context is 2 in the run and 1 now"):
        Run.open(run)


def test_the_discriminator_keeps_its_optimisers_state(saved):
    train_on("wm", saved / "worlddreamer", "play", steps=37)
    tensors = safetensors.torch.load_file(max(saved.glob("worlddreamer/wm/checkpoints/*")))
    assert tensors["optimizer/discriminator/0/step"] == 12
