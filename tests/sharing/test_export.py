import getpass
import json
import shlex
import shutil
import socket
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from huggingface_hub import constants
from markdown_it import MarkdownIt

from dreamformer import load_policy, load_world_model, train
from dreamformer.data.selection import DataChoice
from dreamformer.dream import DreamSettings, dream
from dreamformer.evaluation.folder import results_of
from dreamformer.run import Run
from dreamformer.runtime.files import digest
from dreamformer.runtime.pretrained import locate
from dreamformer.runtime.weights import tensor_digest
from dreamformer.sharing.card import code
from dreamformer.sharing.export import export
from dreamformer_schemas.base import UserError
from fixtures.answers import actions_of
from support import succeeds_here


def contents(folder):
    return {
        f.relative_to(folder).as_posix(): f.read_bytes() for f in folder.rglob("*") if f.is_file()
    }


def edit(folder, change):
    """Change a recipe, and in an export its checksum too, as a dishonest author would."""
    table = tomllib.loads((folder / "recipe.toml").read_text())
    change(table)
    (folder / "recipe.toml").write_text(tomli_w.dumps(table))
    resign(folder)


def resign(folder):
    if (path := folder / "config.json").exists():
        config = json.loads(path.read_text())
        config["files"] = {name: digest(folder / name) for name in config["files"]}
        path.write_text(json.dumps(config))


def test_it_acts_and_predicts_exactly_as_the_run_does(original, exported):
    play = original / "data"
    np.testing.assert_array_equal(actions_of(exported, play), actions_of(original, play))
    ours, theirs = (load_world_model(each, device="cpu") for each in (original, exported))
    assert tensor_digest(ours.state_dict()) == tensor_digest(theirs.state_dict())


def test_no_file_names_this_machine(original, exported):
    names = [str(original.parent.parent), "home-of-zo", "secret-run", str(Path.home())]
    # A short name would turn up in the weights by chance.
    names += [name for name in (getpass.getuser(), socket.gethostname()) if len(name) > 5]
    assert not [
        (f, n) for f, held in contents(exported).items() for n in names if n.encode() in held
    ]


def test_it_dreams_from_its_own_clips_and_with_none_holds_no_picture(run, copy, tmp_path):
    assert Path(dream(copy, DreamSettings(horizon=3), device="cpu").picture).is_relative_to(copy)
    shutil.move(run / "data", tmp_path / "moved")
    with pytest.raises(UserError, match="--clips 0"):
        export(run, tmp_path / "bare")
    assert not (tmp_path / "bare").exists()
    assert export(run, tmp_path / "full", data=DataChoice([tmp_path / "moved"])).clips
    assert export(run, tmp_path / "bare", clips=0).clips == 0
    pictured = [
        n for n, held in contents(tmp_path / "bare").items() if "rgb" in n or b"U8" in held[:999]
    ]
    assert not pictured
    with pytest.raises(UserError, match="no clips"):
        dream(tmp_path / "bare", device="cpu")


def test_the_card_gives_the_scores_of_these_weights_only(original, exported, run, tmp_path):
    ((_, result),) = results_of(original)
    card = (exported / "README.md").read_text()
    assert f"average length **{result.avg_seq_len:.2f}**" in card
    assert all(reason in card for reason in result.reasons)
    assert card.startswith("---\nlibrary_name: dreamformer\n") and 'license: "mit"' in card
    (saved,) = run.glob("eval/*/evaluation.json")
    saved.write_text(saved.read_text().replace(result.weights, "0" * 64))
    assert export(run, tmp_path / "out").scores == 0


@pytest.mark.parametrize(
    "text",
    ["<img src=x onerror=y>", "a ` b `` [c](d)", "`", "x\n\n# y\n```", "*a* | b", "left/right"],
)
def test_a_users_text_stays_text(text):
    _, line, _ = MarkdownIt().parse(code(text))
    assert [(each.type, each.content) for each in line.children] == [
        ("code_inline", " ".join(text.split()))
    ]


def test_nothing_of_the_users_is_overwritten(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "README.md").write_text("mine")
    for out in (tmp_path / "out", tmp_path / "out" / "README.md", run):
        with pytest.raises(UserError, match="left as it is"):
            export(run, out)
    assert contents(tmp_path / "out") == {"README.md": b"mine"}


def test_an_export_is_not_trained(copy):
    before = contents(copy)
    with pytest.raises(UserError, match="cannot be trained"):
        train("agent", copy, device="cpu")
    assert contents(copy) == before


def test_a_local_language_model_travels_with_it(run, tmp_path):
    folder = shutil.copytree(locate(Run.open(run).recipe.language.model), tmp_path / "encoder")
    settings = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(settings | {"_name_or_path": str(folder)}))
    (folder / "modeling.py").write_text("")
    edit(run, lambda table: table["language"].update(model=str(folder)))
    export(run, tmp_path / "out")
    shutil.rmtree(folder)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    files = contents(moved)
    assert not [n for n, held in files.items() if str(tmp_path).encode() in held or ".py" in n]
    assert load_policy(moved, device="cpu").fields  # the model's fingerprint has been checked


def test_a_simulators_text_settings_are_left_to_the_user(run, tmp_path):
    sim = {"name": "gymnasium", "id": "mine:Arm-v0", "steps": 9, "sentence": "it's $HOME"}
    sim |= {"kwargs": {"xml": "/home/zoe/arm.xml"}}
    edit(run, lambda table: table["eval"].update(sim=sim))
    export(run, tmp_path / "out")
    assert Run.open(tmp_path / "out").recipe.eval.sim == {"name": "gymnasium", "steps": 9}
    card = (tmp_path / "out" / "README.md").read_text().splitlines()
    (command,) = (shlex.split(line) for line in card if line.startswith("dreamformer eval"))
    assert command[5::2] == ['sim.id="mine:Arm-v0"', 'sim.sentence="it\'s $HOME"']
    assert not any(b"/home/zoe" in held for held in contents(tmp_path / "out").values())


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.update(extends="paper"),
        lambda table: table.update(size="tiny", at={"tiny": {"eval": {"sim": {"id": "a:B-v0"}}}}),
        lambda table: table.update(loggers={"tensorboard": {}}),
        lambda table: table["eval"].update(sim={"name": "gymnasium", "id": "mine:Arm-v0"}),
        lambda table: table["eval"].update(sim={"name": "calvin", "root": "."}),
        lambda table: table["language"].update(model="/models/mine"),
        lambda table: table["language"].update(model="./pretrained/../../mine"),
    ],
)
def test_an_export_that_names_code_or_a_path_is_refused(copy, change):
    edit(copy, change)
    with pytest.raises(UserError, match="never writes"):
        Run.open(copy)


@pytest.mark.parametrize("model", ["./models/mine", "models/mine", "./absent", "."])
def test_a_model_is_never_taken_from_the_readers_folder(copy, tmp_path, monkeypatch, model):
    (tmp_path / "models" / "mine").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    edit(copy, lambda table: table["language"].update(model=model))
    with pytest.raises(UserError, match="a folder outside the export"):
        Run.open(copy)


def test_pickled_weights_are_refused_whether_listed_or_not(copy):
    (file := copy / "pretrained" / "x" / "pytorch_model.bin").parent.mkdir(parents=True)
    file.write_bytes(b"")
    with pytest.raises(UserError, match="not one of the files"):
        Run.open(copy)
    config = json.loads((copy / "config.json").read_text())
    config["files"]["pretrained/x/pytorch_model.bin"] = digest(file)
    (copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=r"config\.json is damaged"):
        Run.open(copy)


def test_an_export_that_names_outside_files_is_refused(copy):
    stage = copy / "wm" / "stage.json"
    stage.write_text(stage.read_text().replace("training-data", "../data"))
    resign(copy)
    with pytest.raises(UserError, match="data outside"):
        Run.open(copy)
    config = copy / "config.json"
    config.write_text(config.read_text().replace('"recipe.toml"', '"../recipe.toml"'))
    with pytest.raises(UserError, match=r"config\.json is damaged"):
        Run.open(copy)


def test_a_damaged_export_is_refused(copy):
    (copy / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match="Git LFS"):
        Run.open(copy)
    (copy / "model.safetensors").unlink()
    with pytest.raises(UserError, match="is missing"):
        Run.open(copy)


def test_it_loads_from_the_hub_and_then_without_a_network(hub, copy, monkeypatch):
    (copy / "extra.pkl").write_text("")
    expected = tensor_digest(load_world_model(copy, device="cpu").state_dict())
    assert tensor_digest(load_world_model("hf://zoe/arm", device="cpu").state_dict()) == expected
    assert "extra.pkl" not in hub.asked and not list(Path().iterdir())
    hub.asked.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Run.read("hf://zoe/arm").exported and not hub.asked


def test_it_is_evaluated_outside_the_hubs_cache_with_the_runs_result(hub, original):
    ((_, theirs),) = results_of(original)
    snapshot = Run.read("hf://zoe/arm").path
    before = contents(hub.cache)
    options = "--chains", 1, "--workers", 1, "--device", "cpu", "--set", "eval.videos=0"
    ours = succeeds_here("eval", "--run", "hf://zoe/arm", *options)
    assert (ours["weights"], ours["avg_seq_len"]) == (theirs.weights, theirs.avg_seq_len)
    kept = Path("runs", "hf", "zoe", "arm", hub.commit[:12])
    assert len(results_of(kept)) == 1 and Run.open(snapshot).path == kept
    assert contents(hub.cache) == before


def test_other_addresses_and_models_are_refused(hub, copy):
    for address in ("hf://zoe", "hf://datasets/zoe/arm", "hf://../arm"):
        with pytest.raises(UserError, match="does not name a model"):
            Run.open(address)
    with pytest.raises(UserError, match="could not be downloaded"):
        Run.open("hf://zoe/other")
    (copy / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(UserError, match="was not made by"):
        Run.open("hf://zoe/arm")
